#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

bool fuse_into(Fusion& fusion, Node& add, ValueId result, ValueId term) {
  // A feature pyramid adds the level above, resized to the shape of the lateral convolution.
  const Node* resize = fusion.uses(term) == 1 ? fusion.producer(term) : nullptr;
  const bool resized = resize != nullptr && std::holds_alternative<ResizeNearest>(resize->op) &&
                       resize->inputs[1] == result;
  Node* node = fusion.open_producer(result, resized ? 2 : 1);
  if (node == nullptr || node->inputs.size() > kResidual || is_any_of<ConvTranspose>(node->op))
    return false;
  if (resized) {
    auto* conv = std::get_if<Conv>(&node->op);
    if (conv == nullptr) return false;
    conv->resizes_residual = true;
  }
  node->inputs.push_back(resized ? resize->inputs[0] : term);
  Fusion::merge(*node, add);
  return true;
}

}  // namespace

void fuse_residual(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const auto* add = std::get_if<Add>(&node.op);
    if (add == nullptr || !add->same_shape) continue;
    const ValueId first = node.inputs[0];
    const ValueId second = node.inputs[1];
    if (!fuse_into(fusion, node, first, second)) fuse_into(fusion, node, second, first);
  }
}

}  // namespace boxcar
