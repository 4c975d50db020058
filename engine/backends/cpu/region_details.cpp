#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/heatmap.h"

namespace boxcar::cpu {
namespace {

/// Of results [N, D, ...].
void clear_unused_rows(const TensorView& results, const TensorView& counts) {
  const int64_t floats = results.dim(2) * results.dim(3);
  for (int64_t n = 0; n < results.dim(0); ++n) {
    float* image = results.as<float>() + n * results.dim(1) * floats;
    std::fill(image + counts.as<int32_t>()[n] * floats, image + results.dim(1) * floats, 0.0F);
  }
}

/// `first` is the heatmap's first cell, in a channels-last map.
void double_heatmap(const float* first, const MapShape& in, float* cells) {
  const auto height = static_cast<int>(in.height);
  const auto width = static_cast<int>(in.width);
  const auto cell = [&](int y, int x) { return first[in.offset(0, y, x)]; };
  for (int y = 0; y < 2 * height; ++y) {
    for (int x = 0; x < 2 * width; ++x) *cells++ = doubled_cell(cell, height, width, y, x);
  }
}

/// It bounds a row of patches from the range of its cells in each column, which neighbours share.
Peak find_peak(const ResizedHeatmap& map, const float* cells, int highest_cell) {
  Peak peak;
  peak.take(map.beside(highest_cell));
  const int width = map.across.cells();
  // The patch in gap `g` has the four columns from `g` on, since the outer ones are repeated.
  std::vector<float> least(width + 4);
  std::vector<float> most(width + 4);
  for (int down = 0; down <= map.down.cells(); ++down) {
    const auto row = [&](int tap) { return cells + int64_t{map.down.cell(down, tap)} * width; };
    const std::array rows = {row(0), row(1), row(2), row(3)};
    for (int i = 0; i < width + 4; ++i) {
      const int x = map.across.cell(i, 0);
      least[i] = std::min(std::min(rows[0][x], rows[1][x]), std::min(rows[2][x], rows[3][x]));
      most[i] = std::max(std::max(rows[0][x], rows[1][x]), std::max(rows[2][x], rows[3][x]));
    }
    for (int g = 0; g <= width; ++g) {
      const float low =
          std::min(std::min(least[g], least[g + 1]), std::min(least[g + 2], least[g + 3]));
      const float high =
          std::max(std::max(most[g], most[g + 1]), std::max(most[g + 2], most[g + 3]));
      if (ResizedHeatmap::bound(low, high) >= peak.value) map.search(down, g, peak);
    }
  }
  return peak;
}

}  // namespace

Kernel make_kernel(const ClassMasks& op, const Site& site) {
  if (!simd::has_activation(op.activation)) return plain_kernel(op);
  const auto run = [op, loops = site.loops.rows](const Operands& io) {
    const MapShape in(io.inputs[kInput].shape());
    const int64_t pixels = in.height * in.width;
    const TensorView& labels = io.inputs[ClassMasks::kLabels];
    const std::vector<int64_t> starts = region_starts(io.inputs[ClassMasks::kCounts]);
    clear_unused_rows(io.outputs[0], io.inputs[ClassMasks::kCounts]);
    io.count(starts.back() * pixels * in.channels);
    parallel_for(starts.back(), [&](int64_t region, int) {
      const int64_t row = detection_of(starts, region, labels.dim(1));
      const int64_t k = ClassMasks::filter_of(labels.as<int32_t>()[row], io.inputs[kWeight].dim(0));
      float* mask = io.outputs[0].as<float>() + row * pixels;
      loops.weigh_rows(io.inputs[kInput].as<float>() + in.offset(region, 0, 0), pixels, in.channels,
                       io.inputs[kWeight].as<float>() + k * in.channels,
                       io.inputs[kBias].as<float>()[k], mask);
      loops.activate(op.activation, mask, pixels, mask);
    });
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("class_masks"), run}));
}

Kernel make_kernel(const HeatmapKeypoints& op, const Site& site) {
  return channels_last_kernel(op, [op, loops = site.loops](const Signature& signature) {
    const MapShape in(signature.inputs[0].shape);
    const ThreadScratch scratch{4 * in.height * in.width};
    const auto run = [op, in, scratch, rows = loops.rows](const Operands& io) {
      const std::vector<int64_t> starts = region_starts(io.inputs[2]);
      clear_unused_rows(io.outputs[0], io.inputs[2]);
      parallel_for(starts.back() * in.channels, [&](int64_t index, int thread) {
        const int64_t region = index / in.channels;
        const int64_t k = index % in.channels;
        float* cells = scratch.of(io.scratch, thread);
        double_heatmap(io.inputs[0].as<float>() + in.offset(region, 0, 0) + k, in, cells);
        const float* highest = std::max_element(cells, cells + scratch.floats);

        const int64_t row = detection_of(starts, region, io.inputs[1].dim(1));
        const ResizedHeatmap map(cells, static_cast<int>(2 * in.height),
                                 static_cast<int>(2 * in.width), io.inputs[1].as<Box>()[row]);
        const Peak peak = find_peak(map, cells, static_cast<int>(highest - cells));
        float score = peak.value;
        if (op.gives_probability) {
          score = std::exp(peak.value - *highest);
          score /= rows.exponentials(cells, scratch.floats, 1, cells);
        }
        std::ranges::copy(map.keypoint(peak, score),
                          io.outputs[0].as<float>() + 3 * (row * in.channels + k));
      });
    };
    return Step{loops.name("bounded_search"), run, scratch.bytes(signature.threads)};
  });
}

}  // namespace boxcar::cpu
