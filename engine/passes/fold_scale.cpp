#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

ValueId scaled(Graph& graph, const Op& layer, ValueId id, const Tensor& factors) {
  const Value& original = graph.values[id];
  return graph.add_constant(original.name,
                            scaled_weight(layer, original.constant, factors.as<float>()));
}

}  // namespace

void fold_scale(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  std::vector<int> uses = graph.use_counts();
  for (Node& mul : graph.nodes) {
    if (!std::holds_alternative<Mul>(mul.op)) continue;
    const auto [layer, factors] = fusion.layer_and_constant(mul);
    if (layer == nullptr || layer->inputs.size() > kResidual) {
      continue;
    }
    const ValueId unscaled = layer->inputs[kWeight];
    layer->inputs[kWeight] = scaled(graph, layer->op, unscaled, factors);
    layer->inputs[kBias] = scaled(graph, Linear{}, layer->inputs[kBias], factors);
    Fusion::merge(*layer, mul);
    // Let go at once, so that loading never holds two copies of a backbone.
    uses.resize(graph.values.size(), 1);
    if (--uses[unscaled] == 0) graph.values[unscaled].constant = {};
  }
}

}  // namespace boxcar
