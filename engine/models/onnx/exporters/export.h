#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/ops/shape_rule.h"
#include "engine/input/input_spec.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

struct Known;
struct OnnxModel;

/// What a graph does to the image before its first layer.
struct InnerSteps {
  bool normalises = false;
  bool resizes = false;
  bool expects_255 = false;  ///< It shifts or scales by numbers that suit only such pixels.
};

/// An ONNX file, as it is searched for evidence of who exported it. Values are the graph's, and
/// casts and roundings are looked through, so that a file keeps its structure in any precision.
class Export {
 public:
  struct Output {
    std::string name;
    DType dtype = DType::kF32;
    Shape shape;  ///< At the example, with kAny where only a run can tell.
    size_t value = 0;
  };
  /// How the graph takes images, and the example that its shapes are for.
  struct Images {
    int64_t batch = 1;
    Size size;
    bool size_is_fixed = false;
    int channels = 3;
    InnerSteps inner;
  };

  /// `model` and `example` must outlive it, unchanged.
  Export(const OnnxModel& model, const std::vector<Known>& example, const Images& images);

  const Images& images() const { return images_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// Null if there is none of that name.
  const Output* output(std::string_view name) const;
  bool has_outputs(const std::vector<std::string>& names) const;
  std::string describe_outputs() const;
  bool has_input(std::string_view name) const;
  bool is_from_quantized_folder() const;

  /// Empty if the file lacks the key.
  std::string metadata(const std::string& key) const;
  /// How many classes the metadata names.
  std::optional<int64_t> named_classes() const;
  /// Whether any weight has this in its name.
  bool has_weight(std::string_view part) const;
  /// Whether the graph or a subgraph has this operator.
  bool has(std::string_view op) const;
  /// The first result of each such node.
  std::vector<size_t> results_of(std::string_view op) const;

  /// The operator that writes a value, or "".
  std::string_view op(size_t value) const;
  /// What that operator reads.
  std::vector<size_t> inputs(size_t value) const;
  /// The operators that write those.
  std::vector<std::string_view> input_ops(size_t value) const;
  /// The value that its elements are picked from, however they are moved on the way.
  size_t origin(size_t value) const;
  /// Empty if it depends on data.
  Shape shape(size_t value) const;

 private:
  size_t before_casts(size_t value) const;

  const OnnxModel& model_;
  const std::vector<Known>& example_;
  Images images_;
  std::vector<int> producers_;
  std::vector<Output> outputs_;
};

}  // namespace boxcar
