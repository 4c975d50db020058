#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

// With more input channels, the expansion waits on its arithmetic and not on memory.
constexpr int64_t kMostChannels = 48;

}  // namespace

void fuse_expansion(Graph& graph, const PassTarget& /*target*/) {
  const auto plain_conv = [&](const Node* node) {
    const bool plain = node != nullptr && node->inputs.size() == kResidual &&
                       graph.is_constant(node->inputs[kWeight]) &&
                       graph.is_constant(node->inputs[kBias]);
    return plain ? std::get_if<Conv>(&node->op) : nullptr;
  };
  const auto filter = [&](const Node& node) -> const Shape& {
    return graph.values[node.inputs[kWeight]].type.shape;
  };
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    const Conv* depthwise = plain_conv(&node);
    if (depthwise == nullptr || fusion.uses(node.inputs[kInput]) != 1) continue;
    const Node* source = fusion.producer(node.inputs[kInput]);
    const Conv* expand = plain_conv(source);
    if (expand == nullptr) continue;
    const Shape& first = filter(*source);
    if (expand->groups != 1 || expand->window.stride != 1 || expand->window.pad != 0 ||
        first[1] > kMostChannels || first[2] != 1 || first[3] != 1 ||
        depthwise->groups != first[0] || filter(node)[0] != first[0]) {
      continue;
    }
    node.op = ExpandedDepthwise{expand->activation, *depthwise};
    node.inputs.erase(node.inputs.begin());
    node.inputs.insert(node.inputs.begin(), source->inputs.begin(), source->inputs.end());
  }
}

}  // namespace boxcar
