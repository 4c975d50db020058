#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void fuse_last_sum(Graph& graph, const PassTarget& target) {
  if (!target.adds_after_activation) return;
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* add = std::get_if<Add>(&node.op);
    if (add == nullptr || !add->same_shape) continue;
    for (size_t side = 0; side < 2; ++side) {
      const ValueId result = node.inputs[side];
      const Node* source = fusion.only_source<Conv>(result);
      if (source == nullptr || source->inputs.size() > kResidual) continue;
      Node& layer = *fusion.producer(result);
      std::get<Conv>(layer.op).adds_last = true;
      layer.inputs.push_back(node.inputs[1 - side]);
      Fusion::merge(layer, node);
      break;
    }
  }
}

}  // namespace boxcar
