#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void fuse_last_sum(Graph& graph, const PassTarget& target) {
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* add = std::get_if<Add>(&node.op);
    if (add == nullptr || !add->same_shape) continue;
    for (size_t side = 0; side < 2; ++side) {
      const ValueId result = node.inputs[side];
      const Node* source = fusion.only_source<Conv>(result);
      if (source == nullptr || source->inputs.size() > kResidual) continue;
      Node& layer = *fusion.producer(result);
      Conv& conv = std::get<Conv>(layer.op);
      // A calibration knows a depthwise layer only without a residual.
      if (!target.adds_after_activation(conv) || (conv.groups > 1 && graph.quantization)) continue;
      conv.adds_last = true;
      layer.inputs.push_back(node.inputs[1 - side]);
      Fusion::merge(layer, node);
      break;
    }
  }
}

}  // namespace boxcar
