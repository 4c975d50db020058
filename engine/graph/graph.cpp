#include "engine/graph/graph.h"

#include <utility>

#include "engine/base/error.h"

namespace boxcar {

ValueIds Node::reads() const {
  ValueIds ids = inputs;
  if (live_rows) ids.push_back(*live_rows);
  return ids;
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
  TensorType type = tensor.type;
  values.push_back({std::move(name), std::move(type), std::move(tensor)});
  return values.size() - 1;
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> counts(values.size());
  for (const Node& node : nodes) {
    for (const ValueId id : node.reads()) ++counts[id];
  }
  for (const ValueId id : outputs) ++counts[id];
  return counts;
}

std::vector<int> Graph::producers() const {
  std::vector<int> indices(values.size(), -1);
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const ValueId id : nodes[index].outputs) indices[id] = static_cast<int>(index);
  }
  return indices;
}

Types infer_outputs(const Node& node, const Types& value_types) {
  Types inputs;
  for (const ValueId id : node.inputs) inputs.push_back(value_types[id]);
  return with_context(node.name + " (" + name_of(node.op) + ")",
                      [&] { return infer(node.op, inputs); });
}

Types infer_types(const Graph& graph, const std::vector<Shape>& input_shapes) {
  require(input_shapes.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
          " inputs, not ", input_shapes.size());
  Types types;
  for (const Value& value : graph.values) types.push_back(value.type);
  for (size_t i = 0; i < input_shapes.size(); ++i) types[graph.inputs[i]].shape = input_shapes[i];
  for (const Node& node : graph.nodes) {
    Types outputs = infer_outputs(node, types);
    require(outputs.size() == node.outputs.size(), node.name, " should have ", outputs.size(),
            " outputs, not ", node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) types[node.outputs[i]] = std::move(outputs[i]);
  }
  return types;
}

}  // namespace boxcar
