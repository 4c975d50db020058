#include "engine/graph/quantization.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void fuse_roi_linear(Graph& graph, const PassTarget& target) {
  // It saves fewer multiplies than narrow factors do, and calibration has to see what is pooled.
  if (target.factors == Precision::kBF16 || (graph.quantization && graph.quantization->inspect)) {
    return;
  }
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* conv = std::get_if<Conv>(&node.op);
    if (conv == nullptr || node.inputs.size() > kResidual) continue;
    const ValueId pooled = node.inputs[kInput];
    const Node* source = fusion.uses(pooled) == 1 ? fusion.producer(pooled) : nullptr;
    const auto* pool = source != nullptr ? std::get_if<RoiAlign>(&source->op) : nullptr;
    if (pool == nullptr || graph.values[pooled].grid) continue;
    const Shape& filter = graph.values[node.inputs[kWeight]].type.shape;
    if (conv->groups != 1 || conv->window.pad != 0 || filter[2] != pool->size ||
        filter[3] != pool->size) {
      continue;
    }
    node.op = RoiLinear{*pool, conv->activation};
    node.inputs[kInput] = source->inputs[0];
    node.inputs.insert(node.inputs.end(), source->inputs.begin() + 1, source->inputs.end());
  }
}

}  // namespace boxcar
