#pragma once

#include "engine/models/graph_driver.h"
#include "engine/models/onnx/onnx_inputs.h"

namespace boxcar {

/// Runs a batch through an ONNX graph, in as many runs as the graph's own batch size takes.
class OnnxDriver final : public GraphDriver {
 public:
  struct Options {
    int64_t batch = kAny;  ///< The first axis of the graph's inputs, or kAny.
    /// Whether the outputs have that axis. If not, they are the first image's.
    bool answers_each = true;
    bool takes_threshold = false;
    size_t labels = 0;
  };

  OnnxDriver(OnnxInputs inputs, const Options& options)
      : inputs_(std::move(inputs)), options_(options) {}

  std::vector<Shape> input_shapes(int64_t images, Size padded) const override;
  std::vector<Detections> detect(const CompiledModel& model, const DetailSpec& details,
                                 const DetectorBatch& batch, const Detector::FillImage& fill,
                                 Arena& arena, Profiler* profiler) const override;

 private:
  int64_t slots(int64_t images) const { return options_.batch == kAny ? images : options_.batch; }
  int64_t answered(int64_t images) const { return options_.answers_each ? slots(images) : 1; }

  OnnxInputs inputs_;
  Options options_;
};

}  // namespace boxcar
