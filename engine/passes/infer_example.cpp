#include <algorithm>

#include "engine/passes/passes.h"

namespace boxcar {

std::optional<std::vector<Known>> infer_at_example(const Graph& graph, const Compute& compute) {
  std::vector<Known> inputs;
  for (const ValueId id : graph.inputs) {
    if (!graph.values[id].typed) return std::nullopt;
    inputs.push_back({graph.values[id].type});
  }
  return infer_values(graph, std::move(inputs), compute);
}

void infer_example(Graph& graph, const PassTarget& target) {
  const std::optional<std::vector<Known>> known = infer_at_example(graph, target.compute);
  if (!known) return;
  const std::vector<Known>& values = *known;
  for (Node& node : graph.nodes) {
    const bool imported = !graph.values[node.outputs[0]].typed;
    for (const ValueId id : node.outputs) {
      graph.values[id].typed = values[id].type.has_value();
      graph.values[id].type = values[id].type.value_or(TensorType());
    }

    // Two terms of one shape could still broadcast at another size, but only along an axis where
    // the example has 1. The first axis is the batch, of which an example has 2 if it can vary.
    auto* add = std::get_if<Add>(&node.op);
    if (add == nullptr || !imported || !graph.values[node.outputs[0]].typed) continue;
    const TensorType& first = graph.values[node.inputs[0]].type;
    add->same_shape = first.dtype == DType::kF32 && first.rank() > 1 &&
                      first == graph.values[node.inputs[1]].type &&
                      std::count(first.shape.begin() + 1, first.shape.end(), 1) == 0;
  }
}

}  // namespace boxcar
