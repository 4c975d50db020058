#include <algorithm>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Whether a term of this shape adds one number to each of `node`'s output channels.
bool is_per_channel(const Graph& graph, const Node& node, const Shape& term) {
  const size_t from_last = std::holds_alternative<Conv>(node.op) ? 3 : 1;
  const int64_t channels = graph.values[node.inputs[kBias]].type.shape[0];
  return term.size() >= from_last &&
         term.size() <= graph.values[node.outputs[0]].type.shape.size() &&
         term[term.size() - from_last] == channels && element_count(term) == channels;
}

}  // namespace

void fuse_bias(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (Node& add : graph.nodes) {
    if (!std::holds_alternative<Add>(add.op)) continue;
    const size_t side = graph.is_constant(add.inputs[0]) ? 1 : 0;
    const Tensor term = graph.values[add.inputs[1 - side]].constant;
    Node* node = term.defined() ? fusion.open_producer(add.inputs[side]) : nullptr;
    if (node == nullptr || !graph.is_constant(node->inputs[kBias]) ||
        !is_per_channel(graph, *node, term.shape())) {
      continue;
    }
    const Value& bias = graph.values[node->inputs[kBias]];
    const Tensor sum(bias.type);
    const auto own = bias.constant.values<const float>();
    std::transform(own.begin(), own.end(), term.as<const float>(), sum.as<float>(), std::plus{});
    node->inputs[kBias] = graph.add_constant(bias.name, sum);
    Fusion::merge(*node, add);
  }
}

}  // namespace boxcar
