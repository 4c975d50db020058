#include <utility>

#include "engine/passes/passes.h"

namespace boxcar {

void fold_constants(Graph& graph, const PassTarget& target) {
  for (Node& node : graph.nodes) {
    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) {
      if (graph.is_constant(id)) inputs.push_back(graph.values[id].constant);
    }
    if (inputs.size() < node.inputs.size()) continue;
    std::vector<Tensor> results = target.evaluate(node.op, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      graph.values[node.outputs[i]].constant = std::move(results[i]);
    }
    node.outputs.clear();
  }
}

}  // namespace boxcar
