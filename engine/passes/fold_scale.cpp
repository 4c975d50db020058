#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

ValueId scaled(Graph& graph, ValueId id, const Tensor& factors) {
  const Tensor& original = graph.values[id].constant;
  const Tensor result(original.type);
  const int64_t filter_size = original.type.elements() / original.dim(0);
  for (int64_t k = 0; k < original.dim(0); ++k) {
    for (int64_t i = k * filter_size; i < (k + 1) * filter_size; ++i) {
      result.as<float>()[i] = original.as<float>()[i] * factors.as<float>()[k];
    }
  }
  return graph.add_constant(graph.values[id].name, result);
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
    for (const size_t i : {kWeight, kBias})
      layer->inputs[i] = scaled(graph, layer->inputs[i], factors);
    Fusion::merge(*layer, mul);
    // Let go at once, so that loading never holds two copies of a backbone.
    uses.resize(graph.values.size(), 1);
    if (--uses[unscaled] == 0) graph.values[unscaled].constant = {};
  }
}

}  // namespace boxcar
