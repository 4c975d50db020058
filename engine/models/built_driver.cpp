#include "engine/models/built_driver.h"

namespace boxcar {
namespace {

class BuiltDriver final : public GraphDriver {
 public:
  explicit BuiltDriver(int64_t classes) : classes_(classes) {}

  std::vector<Shape> input_shapes(int64_t images, Size padded) const override {
    return {{images, 3, padded.height, padded.width}, {images, 2}, {images, classes_ + 1}};
  }

  std::vector<Detections> detect(const CompiledModel& model, const DetectorBatch& batch,
                                 const Detector::FillImage& fill, Arena& arena,
                                 Profiler* profiler) const override {
    const auto plan =
        model.plan(input_shapes(std::ssize(batch.images), batch.padded), batch.threads);
    return Detections::from_outputs(
        execute(model, *plan, built_inputs(batch, fill), arena, profiler));
  }

 private:
  int64_t classes_;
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

std::vector<WriteInput> built_inputs(const DetectorBatch& batch, const Detector::FillImage& fill) {
  const auto images = [&](Queue& queue, const TensorView& view) { fill_images(fill, queue, view); };
  return {images, write_sizes(batch.images), write_thresholds(batch.images)};
}

std::unique_ptr<const GraphDriver> make_built_driver(int64_t classes) {
  return std::make_unique<BuiltDriver>(classes);
}

}  // namespace boxcar
