#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void find_activations(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    for (size_t side = 0; side < 2 && std::holds_alternative<Mul>(node.op); ++side) {
      const Node* before = fusion.only_source<Activate>(node.inputs[side]);
      if (before == nullptr || before->inputs[0] != node.inputs[1 - side]) continue;
      const Activation gate = std::get<Activate>(before->op).activation;
      if (gate != Activation::kSigmoid && gate != Activation::kHardSigmoid) continue;
      node.op = Activate{gate == Activation::kSigmoid ? Activation::kSilu : Activation::kHardSwish};
      node.inputs = before->inputs;
    }
  }
}

}  // namespace boxcar
