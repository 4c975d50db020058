#include "engine/formats/onnx/node_import.h"

#include <algorithm>

namespace boxcar {

const Lowerings& all_lowerings() {
  static const Lowerings all = [] {
    Lowerings table = arithmetic_lowerings();
    for (Lowerings more : {layer_lowerings(), qlinear_lowerings(), quantization_lowerings(),
                           spatial_lowerings(), tensor_lowerings()}) {
      table.merge(more);
    }
    return table;
  }();
  return all;
}

std::string display_name(const OnnxNode& node) {
  // paddle2onnx writes weights as nameless constants, whose results have the weights' names.
  const bool is_weight = node.type == "Constant" && !node.outputs.empty();
  const std::string& otherwise = is_weight ? node.outputs[0] : node.type;
  const std::string quoted = quote(node.name.empty() ? otherwise : node.name);
  return quoted.substr(1, quoted.size() - 2);
}

NodeImport::NodeImport(Graph& graph, const OnnxNode& node, int64_t opset, GivenInputs inputs,
                       Roundings& roundings)
    : graph_(graph),
      node_(node),
      name_(display_name(node)),
      opset_(opset),
      inputs_(std::move(inputs)),
      roundings_(roundings) {}

ValueId NodeImport::input(size_t index) const {
  require(has_input(index), "it lacks input ", index);
  return *inputs_[index];
}

ValueId NodeImport::list_input(size_t index, std::string_view attribute) {
  return has(attribute) ? list(integers(attribute)) : optional_input(index);
}

const OnnxAttribute& NodeImport::attribute(std::string_view name) const {
  require(has(name), "it lacks the attribute ", name);
  return node_.attributes.find(name)->second;
}

int64_t NodeImport::integer(std::string_view name, int64_t otherwise) const {
  const Shape values = integers(name, {otherwise});
  require(values.size() == 1, "its ", name, " should be one integer");
  return values[0];
}

float NodeImport::real(std::string_view name, float otherwise) const {
  if (!has(name)) return otherwise;
  require(attribute(name).reals.size() == 1, "its ", name, " should be one float");
  return attribute(name).reals[0];
}

Shape NodeImport::integers(std::string_view name, const Shape& otherwise) const {
  return has(name) ? attribute(name).integers : otherwise;
}

size_t NodeImport::index_of(std::string_view name, const std::vector<std::string>& choices) const {
  if (!has(name)) return 0;
  const auto found = std::ranges::find(choices, attribute(name).text);
  support_only(found != choices.end(), cat(name, " ", quote(attribute(name).text, 40)));
  return found - choices.begin();
}

void NodeImport::support_only(bool holds, std::string_view what) const {
  if (!holds) fail(Code::kUnsupported, node_.type, " with ", what);
}

const Rounding* NodeImport::rounding_of(ValueId codes) const {
  const auto found = roundings_.find(codes);
  return found != roundings_.end() ? &found->second : nullptr;
}

ValueIds NodeImport::lower_as(std::string_view type, GivenInputs inputs) {
  NodeImport other(graph_, node_, opset_, std::move(inputs), roundings_);
  return all_lowerings().find(type)->second(other);
}

ValueIds NodeImport::add(Op op, ValueIds inputs, size_t outputs) {
  Node node{name_, std::move(op), std::move(inputs)};
  for (size_t i = 0; i < outputs; ++i) {
    node.outputs.push_back(graph_.values.size());
    graph_.values.push_back({.name = name_, .typed = false});
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

}  // namespace boxcar
