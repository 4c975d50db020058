#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/error.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

void fold(Graph& graph, Node& conv, const Node& norm) {
  const auto values = [&](const Node& node, size_t input) {
    return graph.values[node.inputs[input]].constant.as<const float>();
  };
  Tensor bias(graph.values[conv.inputs[kBias]].type);
  std::vector<float> scales(bias.dim(0));
  const float epsilon = std::get<BatchNorm>(norm.op).epsilon;
  for (int64_t k = 0; k < bias.dim(0); ++k) {
    const float variance = values(norm, 4)[k];
    require(variance + epsilon > 0, norm.name, ": channel ", k, " has a running variance of ",
            variance, ", which batch_norm_eps ", epsilon, " does not make positive");
    scales[k] = values(norm, 1)[k] / std::sqrt(variance + epsilon);
    bias.as<float>()[k] =
        (values(conv, kBias)[k] - values(norm, 3)[k]) * scales[k] + values(norm, 2)[k];
  }
  const Tensor weight =
      scaled_weight(conv.op, graph.values[conv.inputs[kWeight]].constant, scales.data());
  conv.inputs[kWeight] = graph.add_constant(graph.values[conv.inputs[kWeight]].name, weight);
  conv.inputs[kBias] = graph.add_constant(graph.values[conv.inputs[kBias]].name, bias);
}

}  // namespace

void fold_batch_norm(Graph& graph, const PassTarget& /*target*/) {
  const auto has_constant_parameters = [&](const Node& node) {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId id) { return graph.is_constant(id); });
  };
  Fusion fusion(graph);
  std::vector<int> uses = graph.use_counts();
  for (Node& norm : graph.nodes) {
    if (!std::holds_alternative<BatchNorm>(norm.op) || !has_constant_parameters(norm)) continue;
    Node* conv = fusion.open_producer(norm.inputs[0]);
    if (conv == nullptr || !is_any_of<Conv, ConvTranspose>(conv->op) ||
        conv->inputs.size() > kResidual || !has_constant_parameters(*conv)) {
      continue;
    }
    std::vector<TensorView> inputs = graph.inputs_of(norm);
    inputs[0].type = f32({1, graph.values[conv->inputs[kBias]].type.elements()});
    infer_outputs(norm, inputs);  // An input without a type has left them unchecked.
    const ValueId unscaled = conv->inputs[kWeight];
    fold(graph, *conv, norm);
    Fusion::merge(*conv, norm);
    // Let go at once, so that loading never holds two copies of a backbone.
    uses.resize(graph.values.size(), 1);
    if (--uses[unscaled] == 0) graph.values[unscaled].constant = {};
  }
}

}  // namespace boxcar
