#include "engine/graph/verifier.h"

#include "engine/base/error.h"

namespace boxcar {
namespace {

void verify_order(const Graph& graph) {
  std::vector<bool> written;
  written.reserve(graph.values.size());
  for (const Value& value : graph.values) written.push_back(value.constant.defined());
  const auto name = [&](ValueId id, std::string_view user) -> const std::string& {
    require(id < written.size(), user, " names value ", id, ", which does not exist");
    return graph.values[id].name;
  };
  const auto read = [&](ValueId id, std::string_view user) {
    const std::string& value = name(id, user);
    require(written[id], user, " reads ", value, " before it is written");
  };
  const auto write = [&](ValueId id, std::string_view user) {
    const std::string& value = name(id, user);
    require(!written[id], user, " writes ", value, " a second time");
    written[id] = true;
  };

  for (const ValueId id : graph.inputs) write(id, "an input");
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.reads()) read(id, node.name);
    for (const ValueId id : node.outputs) write(id, node.name);
  }
  for (const ValueId id : graph.outputs) read(id, "an output");
}

void verify_type(const Value& value, const TensorType& actual) {
  if (!value.typed || actual == value.type) return;
  fail(Code::kInvalidArgument, value.name, " is recorded as ", to_string(value.type), ", but is ",
       to_string(actual));
}

/// Whether what is recorded of its inputs is enough for its shape rule.
bool can_infer(const Graph& graph, const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (!graph.values[id].typed || (shapes_from(node.op, i) && !graph.is_constant(id))) {
      return false;
    }
  }
  return subgraphs(node.op).empty();
}

/// Passes and backends read a layer's weights, even where its input has no type.
void verify_parameters(const Graph& graph, const Node& node) {
  const auto* conv = std::get_if<Conv>(&node.op);
  if (!is_any_of<Conv, ConvTranspose, Linear>(node.op)) return;
  if (!graph.is_constant(node.inputs[kWeight]) || !graph.is_constant(node.inputs[kBias])) return;
  std::vector<TensorView> inputs = graph.inputs_of(node);
  inputs.resize(kResidual);
  const Shape& weight = inputs[kWeight].shape();
  const int64_t depth = weight.size() > 1 ? weight[1] : 1;
  constexpr int64_t kAmple = 1 << 15;
  inputs[kInput].type = conv != nullptr
                            ? f32({0, multiply_extents(depth, conv->groups), kAmple, kAmple})
                            : f32({depth});
  if (is_any_of<ConvTranspose>(node.op))
    inputs[kInput].type = f32({0, weight.empty() ? 1 : weight[0], 4 * kAmple, 4 * kAmple});
  infer_outputs(node, inputs);
}

void verify_types(const Graph& graph) {
  for (const Value& value : graph.values) {
    if (value.constant.defined()) verify_type(value, value.constant.type);
  }
  for (const Node& node : graph.nodes) {
    if (!can_infer(graph, node)) {
      verify_parameters(graph, node);
      continue;
    }
    const Types outputs = infer_outputs(node, graph.inputs_of(node));
    require(outputs.size() == node.outputs.size(), node.name, " should have ", outputs.size(),
            " outputs, not ", node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      verify_type(graph.values[node.outputs[i]], outputs[i]);
    }
    if (!node.live_rows) continue;
    const TensorType& count = graph.values[*node.live_rows].type;
    with_context(node.name, [&] { expect("row count", count, {1}, DType::kI32); });
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_order(graph);
  verify_types(graph);
}

}  // namespace boxcar
