#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/models/detector.h"
#include "engine/models/onnx/example_inputs.h"

namespace boxcar {

/// An imported graph that takes and gives its own tensors, compiled for one backend. Immutable and
/// thread-safe.
class TensorGraph {
 public:
  using Tensors = std::vector<Tensor>;

  /// Whether the settings say `output_form: tensors`.
  static bool is_asked_for(const Settings& settings);
  /// The keys among them that only a detector has.
  static std::vector<std::string> foreign_keys(const Settings& settings);

  TensorGraph(OnnxModel model, Settings settings, std::shared_ptr<const Backend> backend,
              int threads);
  ~TensorGraph();

  /// Only what does not concern images is set.
  const DetectorInfo& info() const { return info_; }
  /// Each has a shape.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Whether requests may be joined along the first axis: it is free in every input and output, and
  /// the operators keep rows separate, or the settings promise that they do.
  bool batches() const { return batches_; }
  /// Whether a request with these inputs may be.
  bool can_batch(const Tensors& inputs) const;
  /// Made-up inputs of shapes that the graph takes.
  Tensors example() const;

  /// In the graph's order. Fails unless they are what it declares.
  Tensors arrange(const NamedTensors& inputs) const;

  struct Needs {
    size_t arena = 0;
    size_t other = 0;    ///< Outside the arena, as far as the runs so far tell.
    size_t outputs = 0;  ///< Those whose shapes do not depend on data.
  };
  /// Fails if the graph cannot take these shapes.
  Needs needs(const Tensors& inputs, int threads) const;
  /// As Detector::set_up.
  void set_up(const Tensors& inputs, int threads) const;

  /// Each request's outputs. Several must have the same shapes, and pass can_batch().
  std::vector<Tensors> run(std::span<const Tensors> requests, int threads, Arena& arena) const;

 private:
  bool grows_with_rows(int threads) const;
  bool gives_rows_what_they_get_alone(Spread spread, int threads) const;
  bool rows_are_independent(int threads) const;

  DetectorInfo info_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Types example_;
  std::unique_ptr<const CompiledModel> model_;
  bool batches_ = false;
};

}  // namespace boxcar
