#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void fuse_activation(Graph& graph, const PassTarget& target) {
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* activate = std::get_if<Activate>(&node.op);
    if (activate == nullptr || !target.fuses(activate->activation)) continue;
    if (Node* before = fusion.open_producer(node.inputs[0])) {
      *fused_activation(before->op) = activate->activation;
      Fusion::merge(*before, node);
    }
  }
}

}  // namespace boxcar
