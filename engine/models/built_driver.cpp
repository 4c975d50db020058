#include "engine/models/built_driver.h"

namespace boxcar {
namespace {

class BuiltDriver final : public GraphDriver {
 public:
  BuiltDriver(int64_t classes, bool four_channels)
      : classes_(classes), four_channels_(four_channels) {}

  std::vector<Shape> input_shapes(int64_t images, Size padded) const override {
    const Shape pixels = {images, 3, padded.height, padded.width};
    std::vector<Shape> shapes = {pixels, {images, 2}, {images, classes_ + 1}, {images}};
    if (four_channels_) shapes.push_back(pixels);
    return shapes;
  }

  std::vector<Detections> detect(const CompiledModel& model, const DetailSpec& details,
                                 const DetectorBatch& batch, const Detector::FillImage& fill,
                                 Arena& arena, Profiler* profiler) const override {
    const auto plan =
        model.plan(input_shapes(std::ssize(batch.images), batch.padded), batch.threads,
                   Detections::count_outputs(details, batch.with_masks));
    return Detections::from_outputs(
        execute(model, *plan, built_inputs(batch, fill, four_channels_), arena, profiler), details,
        batch.padded);
  }

 private:
  int64_t classes_;
  bool four_channels_;
};

}  // namespace

WriteInput write_sizes(std::span<const DetectorBatch::Image> images) {
  return [images](const TensorView& view) {
    auto* next = view.as<int32_t>();
    for (const DetectorBatch::Image& image : images) {
      *next++ = image.size.height;
      *next++ = image.size.width;
    }
  };
}

WriteInput write_thresholds(std::span<const DetectorBatch::Image> images) {
  return [images](const TensorView& view) {
    auto* next = view.as<float>();
    for (const DetectorBatch::Image& image : images) {
      for (int64_t label = 0; label < view.dim(1); ++label) {
        const bool wanted = label >= std::ssize(image.wanted) || image.wanted[label];
        *next++ = wanted ? image.score_threshold : INFINITY;
      }
    }
  };
}

WriteInput write_overlaps(std::span<const DetectorBatch::Image> images) {
  return [images](const TensorView& view) {
    auto* next = view.as<float>();
    for (const DetectorBatch::Image& image : images) *next++ = image.nms_threshold.value_or(-1);
  };
}

std::vector<WriteInput> built_inputs(const DetectorBatch& batch, const Detector::FillImage& fill,
                                     bool four_channels) {
  const auto images = [&](bool fourth_channel) {
    return [&fill, fourth_channel](Queue& queue, const TensorView& view) {
      fill_images(fill, queue, view, fourth_channel);
    };
  };
  std::vector<WriteInput> writers = {images(false), write_sizes(batch.images),
                                     write_thresholds(batch.images), write_overlaps(batch.images)};
  if (four_channels) writers.emplace_back(images(true));
  return writers;
}

std::unique_ptr<const GraphDriver> make_built_driver(int64_t classes, bool four_channels) {
  return std::make_unique<BuiltDriver>(classes, four_channels);
}

}  // namespace boxcar
