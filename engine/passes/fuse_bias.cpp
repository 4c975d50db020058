#include <algorithm>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void fuse_bias(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (Node& add : graph.nodes) {
    if (!std::holds_alternative<Add>(add.op)) continue;
    const auto [layer, term] = fusion.layer_and_constant(add);
    if (layer == nullptr) continue;
    const Value& bias = graph.values[layer->inputs[kBias]];
    const Tensor sum(bias.type);
    const auto own = bias.constant.values<const float>();
    std::transform(own.begin(), own.end(), term.as<const float>(), sum.as<float>(), std::plus{});
    layer->inputs[kBias] = graph.add_constant(bias.name, sum);
    Fusion::merge(*layer, add);
  }
}

}  // namespace boxcar
