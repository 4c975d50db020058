#include "engine/graph/graph.h"

#include <utility>

#include "engine/base/error.h"

namespace boxcar {

ValueIds Node::reads() const {
  ValueIds ids = inputs;
  if (live_rows) ids.push_back(*live_rows);
  if (live_cells) ids.push_back(live_cells->marks);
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

std::vector<TensorView> Graph::inputs_of(const Node& node) const {
  std::vector<TensorView> views;
  for (const ValueId id : node.inputs) views.push_back({values[id].type, values[id].constant.data});
  return views;
}

Types infer_outputs(const Node& node, Inputs inputs) {
  try {
    return infer(node.op, inputs);
  } catch (const Error& error) {
    fail(error.code(), node.name, " (", name_of(node.op), "): ", error.what());
  }
}

std::span<const ValueId> branch_inputs(const Node& node, size_t branch) {
  const size_t first = subgraphs(node.op)[0]->inputs.size();
  const std::span<const ValueId> both = std::span(node.inputs).subspan(1);
  return branch == 0 ? both.first(first) : both.subspan(first);
}

}  // namespace boxcar
