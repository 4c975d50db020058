#include "engine/backends/box_lists.h"
#include "engine/backends/heatmap.h"
#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {

void run(const DetectedRegions& /*op*/, const Operands& io) {
  std::vector<Candidates> images(io.inputs[0].dim(0));
  for (int64_t n = 0; n < std::ssize(images); ++n) {
    images[n].resize(io.inputs[1].as<int32_t>()[n]);
    const Box* box = io.inputs[0].as<Box>() + n * io.inputs[0].dim(1);
    for (Candidate& candidate : images[n]) candidate.box = *box++;
  }
  write_regions(images, io);
}

void run(const ClassMasks& op, const Operands& io) {
  const Maps input(io.inputs[kInput]);
  const TensorView& weight = io.inputs[kWeight];
  const TensorView& labels = io.inputs[ClassMasks::kLabels];
  const std::vector<int64_t> starts = region_starts(io.inputs[ClassMasks::kCounts]);
  fill_maps(io.outputs[0], [&](int64_t n, int64_t d, int64_t y, int64_t x) {
    const int64_t region = starts[n] + d;
    if (region >= starts[n + 1]) return 0.0F;
    const int64_t k =
        ClassMasks::filter_of(labels.as<int32_t>()[n * labels.dim(1) + d], weight.dim(0));
    double sum = io.inputs[kBias].as<float>()[k];
    for (int64_t c = 0; c < weight.dim(1); ++c)
      sum += double{input(region, c, y, x)} * weight.as<float>()[k * weight.dim(1) + c];
    return activate(op.activation, static_cast<float>(sum));
  });
}

void run(const HeatmapKeypoints& op, const Operands& io) {
  const Maps input(io.inputs[0]);
  const int64_t keypoints = io.inputs[0].dim(1);
  const auto height = static_cast<int>(io.inputs[0].dim(2));
  const auto width = static_cast<int>(io.inputs[0].dim(3));
  const std::vector<int64_t> starts = region_starts(io.inputs[2]);
  std::ranges::fill(io.outputs[0].values<float>(), 0.0F);

  std::vector<float> cells(size_t{4} * height * width);
  for (int64_t index = 0; index < starts.back() * keypoints; ++index) {
    const int64_t region = index / keypoints;
    const int64_t k = index % keypoints;
    const auto cell = [&](int y, int x) { return input(region, k, y, x); };
    for (int i = 0; i < std::ssize(cells); ++i)
      cells[i] = doubled_cell(cell, height, width, i / (2 * width), i % (2 * width));

    const int64_t row = detection_of(starts, region, io.inputs[1].dim(1));
    const ResizedHeatmap map(cells.data(), 2 * height, 2 * width, io.inputs[1].as<Box>()[row]);
    Peak peak;
    for (int y = 0; y < map.down.pixels(); ++y) {
      for (int x = 0; x < map.across.pixels(); ++x) peak.take(map.at(y, x));
    }
    double total = 0;
    for (const float value : cells) total += std::exp(double{value} - peak.value);
    const float score = op.gives_probability ? static_cast<float>(1 / total) : peak.value;
    std::ranges::copy(map.keypoint(peak, score),
                      io.outputs[0].as<float>() + 3 * (row * keypoints + k));
  }
}

}  // namespace boxcar::reference
