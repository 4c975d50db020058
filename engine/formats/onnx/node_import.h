#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/base/error.h"
#include "engine/formats/onnx/onnx_file.h"

namespace boxcar {

/// What each QuantizeLinear's result, in codes, stands for in floats.
struct Rounding {
  ValueId floats;
  SharedGrid grid;
  bool is_signed;
};
using Roundings = std::map<ValueId, Rounding>;

/// One ONNX node on its way into a graph, as one of our nodes or several. Ranks and shapes are not
/// known yet, so whatever depends on them is spelt out as nodes, which fold away later.
class NodeImport {
 public:
  using GivenInputs = std::vector<std::optional<ValueId>>;

  NodeImport(Graph& graph, const OnnxNode& node, int64_t opset, GivenInputs inputs,
             Roundings& roundings);

  int64_t opset() const { return opset_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  bool wants_output(size_t index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }

  ValueId input(size_t index) const;
  std::optional<ValueId> given_input(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : std::nullopt;
  }
  /// An empty tensor if it is left out.
  ValueId optional_input(size_t index) { return has_input(index) ? input(index) : list({}); }
  /// A list that older opsets have as an attribute, and newer ones as an optional input.
  ValueId list_input(size_t index, std::string_view attribute);

  bool has(std::string_view attribute) const { return node_.attributes.contains(attribute); }
  const OnnxAttribute& attribute(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  float real(std::string_view name, float otherwise) const;
  Shape integers(std::string_view name, const Shape& otherwise = {}) const;
  /// The index of a text among `choices`, of which the first is the default.
  template <class Choice = size_t>
  Choice choice(std::string_view name, const std::vector<std::string>& choices) const {
    return static_cast<Choice>(index_of(name, choices));
  }

  /// Fails with kUnsupported unless `holds`. `what` says which form of the operator it is.
  void support_only(bool holds, std::string_view what) const;

  /// As the ONNX operator `type`, with this node's attributes and those inputs.
  ValueIds lower_as(std::string_view type, GivenInputs inputs);

  ValueIds add(Op op, ValueIds inputs, size_t outputs);
  ValueId add(Op op, ValueIds inputs) { return add(std::move(op), std::move(inputs), 1)[0]; }
  ValueId add(Binary::Kind kind, ValueId a, ValueId b) { return add(Binary{kind}, {a, b}); }
  ValueId add(Unary::Kind kind, ValueId x) { return add(Unary{kind}, {x}); }

  ValueId constant(Tensor tensor) { return graph_.add_constant(name_, std::move(tensor)); }
  ValueId list(const Shape& values) { return constant(Tensor::list(values)); }
  ValueId scalar(float value) { return constant(Tensor::floats({}, {&value, 1})); }
  /// In the dtype of `like`.
  ValueId scalar(float value, ValueId like) { return add(Cast{}, {scalar(value), like}); }
  ValueId shape_of(ValueId x, int64_t start = 0, int64_t end = INT64_MAX) {
    return add(ShapeOf{start, end}, {x});
  }
  ValueId filled(ValueId shape, float value) { return add(Expand{}, {scalar(value), shape}); }
  ValueId reshaped(ValueId x, const Shape& shape) { return add(Reshape{}, {x, list(shape)}); }
  ValueId reshaped_like(ValueId x, ValueId like) { return add(Reshape{true}, {x, shape_of(like)}); }
  /// The tensor itself if it is a constant, or else an undefined one.
  Tensor constant_of(ValueId id) const { return graph_.values[id].constant; }
  Roundings& roundings() { return roundings_; }
  /// Null unless a node of this graph made those codes, with a constant scale.
  const Rounding* rounding_of(ValueId codes) const;

 private:
  size_t index_of(std::string_view name, const std::vector<std::string>& choices) const;

  Graph& graph_;
  const OnnxNode& node_;
  std::string name_;
  int64_t opset_;
  GivenInputs inputs_;
  Roundings& roundings_;
};

/// A name from the file, or failing that the node's type, fit for a message or a profile.
std::string display_name(const OnnxNode& node);

/// Gives the values of a node's outputs.
using Lowering = std::function<ValueIds(NodeImport&)>;
using Lowerings = std::map<std::string, Lowering, std::less<>>;

/// By ONNX's names for the operators. If and Loop are the importer's own.
const Lowerings& all_lowerings();
Lowerings arithmetic_lowerings();
Lowerings layer_lowerings();
Lowerings qlinear_lowerings();
Lowerings quantization_lowerings();
Lowerings spatial_lowerings();
Lowerings tensor_lowerings();

ValueIds lower_conv_transpose(NodeImport& node);
ValueIds lower_einsum(NodeImport& node);
/// An ordinary operator that only moves or measures codes, done on the floats that they stand for.
/// Nothing for any other node.
std::optional<ValueIds> lower_on_codes(const std::string& type, NodeImport& node);

/// For an operator whose inputs are ours, all `count` of them required.
template <class Make>
Lowering direct(size_t count, Make make_op) {
  return [=](NodeImport& node) {
    ValueIds inputs;
    for (size_t i = 0; i < count; ++i) inputs.push_back(node.input(i));
    if constexpr (std::is_invocable_v<Make, NodeImport&>) {
      return node.add(make_op(node), inputs, 1);
    } else {
      return node.add(make_op, inputs, 1);
    }
  };
}

}  // namespace boxcar
