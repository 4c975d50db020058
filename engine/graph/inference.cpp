#include "engine/graph/inference.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// Only the branch that will run has to be sound for these shapes.
std::vector<Known> infer_branch(const Node& node, const std::vector<Known>& values,
                                const Compute& compute) {
  const Tensor& condition = values[node.inputs[0]].contents;
  if (!condition.defined()) return {};
  const size_t taken = with_context(node.name, [&] { return number_of(condition) != 0 ? 0 : 1; });
  const Graph& branch = *subgraphs(node.op)[taken];
  std::vector<Known> inputs;
  for (const ValueId id : branch_inputs(node, taken)) inputs.push_back(values[id]);
  const std::vector<Known> inside = infer_values(branch, std::move(inputs), compute);
  std::vector<Known> outputs;
  for (const ValueId id : branch.outputs) outputs.push_back(inside[id]);
  return outputs;
}

/// Empty if nothing is known.
std::vector<Known> infer_node(const Node& node, const std::vector<Known>& values,
                              const Compute& compute) {
  if (is_any_of<If>(node.op)) return infer_branch(node, values, compute);
  if (is_any_of<Loop>(node.op)) return {};
  std::vector<TensorView> inputs;
  bool computable = true;
  for (const ValueId id : node.inputs) {
    const Known& input = values[id];
    const bool filled = input.contents.defined();
    if (!input.type || (!filled && shapes_from(node.op, inputs.size()))) return {};
    computable = computable && (filled || reads_type_only(node.op, inputs.size()));
    inputs.push_back({*input.type, input.contents.data});
  }

  std::vector<Known> outputs;
  for (TensorType& type : infer_outputs(node, inputs)) {
    computable = computable && type.bytes() <= kMostKnownBytes;
    outputs.push_back({std::move(type)});
  }
  if (!computable) return outputs;
  std::vector<TensorView> results;
  results.reserve(outputs.size());
  for (Known& output : outputs) results.push_back(output.contents = Tensor(*output.type));
  with_context(node.name, [&] { compute(node.op, std::move(inputs), std::move(results)); });
  return outputs;
}

}  // namespace

std::vector<Known> infer_values(const Graph& graph, std::vector<Known> inputs,
                                const Compute& compute) {
  require(inputs.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
          " inputs, not ", inputs.size());
  // A value that no node writes is a constant, though its elements may have gone to a backend.
  std::vector<Known> values;
  values.reserve(graph.values.size());
  for (const Value& value : graph.values) values.push_back({value.type, value.constant});
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  for (const Node& node : graph.nodes) {
    std::vector<Known> outputs = infer_node(node, values, compute);
    require(outputs.empty() || outputs.size() == node.outputs.size(), node.name, " should have ",
            outputs.size(), " outputs, not ", node.outputs.size());
    outputs.resize(node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = std::move(outputs[i]);
  }
  return values;
}

}  // namespace boxcar
