#pragma once

#include "engine/models/detector.h"

namespace boxcar {

/// Calls `fill` for each image of f32 [N, 3, H, W].
inline void fill_images(const Detector::FillImage& fill, Queue& queue, const TensorView& images,
                        bool fourth_channel = false) {
  TensorView image = images;
  image.type.shape[0] = 1;
  for (int64_t index = 0; index < images.dim(0); ++index) {
    image.data = images.as<float>() + index * image.type.elements();
    fill({static_cast<size_t>(index), fourth_channel}, queue, image);
  }
}

/// What stands between a batch of images and one kind of graph. Immutable and thread-safe.
class GraphDriver {
 public:
  virtual ~GraphDriver() = default;

  /// The graph's inputs, for each of the runs that so many images take.
  virtual std::vector<Shape> input_shapes(int64_t images, Size padded) const = 0;

  /// As Detector::detect.
  virtual std::vector<Detections> detect(const CompiledModel& model, const DetailSpec& details,
                                         const DetectorBatch& batch,
                                         const Detector::FillImage& fill, Arena& arena,
                                         Profiler* profiler) const = 0;
};

}  // namespace boxcar
