#include "engine/passes/passes.h"

namespace boxcar {

void find_linears(Graph& graph, const PassTarget& target) {
  std::vector<int> uses = graph.use_counts();
  for (Node& node : graph.nodes) {
    if (!std::holds_alternative<MatMul>(node.op)) continue;
    const ValueId id = node.inputs[1];
    const Value right = graph.values[id];
    if (!graph.is_constant(id) || right.type.rank() != 2 || right.type.elements() == 0) continue;
    const Tensor weight = target.evaluate(Transpose{}, {right.constant})[0];
    node.op = Linear{};
    node.inputs = {node.inputs[0], graph.add_constant(right.name, weight),
                   graph.add_constant(node.name + ":bias", Tensor::zeros({weight.dim(0)}))};
    if (--uses[id] == 0) graph.values[id].constant = {};
  }
}

}  // namespace boxcar
