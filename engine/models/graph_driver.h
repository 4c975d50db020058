#pragma once

#include "engine/models/detector.h"

namespace boxcar {

/// What stands between a batch of images and one kind of graph. Immutable and thread-safe.
class GraphDriver {
 public:
  virtual ~GraphDriver() = default;

  /// The graph's inputs, for each of the runs that so many images take.
  virtual std::vector<Shape> input_shapes(int64_t images, Size padded) const = 0;
  /// What such a batch needs outside the graph.
  virtual size_t staging_bytes(int64_t /*images*/, Size /*padded*/) const { return 0; }

  /// As Detector::detect.
  virtual std::vector<std::vector<Detection>> detect(const CompiledModel& model,
                                                     const DetectorBatch& batch,
                                                     const Detector::FillImages& fill, Arena& arena,
                                                     Profiler* profiler) const = 0;
};

}  // namespace boxcar
