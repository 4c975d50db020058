#include <algorithm>

#include "engine/graph/quantization.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Whether the layer's weights suit the levels as they do what is pooled from them.
bool keeps_one_grid(const Graph& graph, const Node& pool) {
  const SharedGrid& pooled = graph.values[pool.outputs[0]].grid;
  return std::all_of(pool.inputs.begin() + RoiAlign::kFirstLevel, pool.inputs.end(),
                     [&](ValueId id) {
                       const SharedGrid& level = graph.values[id].grid;
                       return level && pooled ? *level == *pooled : level == pooled;
                     });
}

}  // namespace

void fuse_roi_linear(Graph& graph, const PassTarget& target) {
  // It saves fewer multiplies than narrow factors do, and calibration has to see what is pooled.
  if (target.factors == Precision::kBF16 || is_being_calibrated(graph)) return;
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* conv = std::get_if<Conv>(&node.op);
    if (conv == nullptr || node.inputs.size() > kResidual) continue;
    const ValueId pooled = node.inputs[kInput];
    const Node* source = fusion.uses(pooled) == 1 ? fusion.producer(pooled) : nullptr;
    const auto* pool = source != nullptr ? std::get_if<RoiAlign>(&source->op) : nullptr;
    if (pool == nullptr || !keeps_one_grid(graph, *source)) continue;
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
