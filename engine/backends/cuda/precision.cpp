#include "engine/backends/cuda/precision.h"

#include <algorithm>

namespace boxcar::cuda {
namespace {

bool is_layer(const Graph& graph, const Node& node) {
  return fused_activation(node.op) != nullptr &&
         multiplies_narrow(graph.values[node.inputs[kWeight]]);
}

/// Whether the outputs are features if that input is.
bool carries(const Op& op, size_t input) {
  const Reads reads = op.traits().reads(input);
  return reads == Reads::kFeatures || reads == Reads::kMap || reads == Reads::kPlainFeatures;
}

}  // namespace

bool reads_pixels(const Graph& graph, const Node& layer) {
  // Some stems get four pixels at once, in twelve channels.
  constexpr int64_t kMostChannels = 12;
  const Shape& filter = graph.values[layer.inputs[kWeight]].type.shape;
  if (filter.size() != 4 || filter[1] > kMostChannels) return false;
  std::vector<bool> after_layer(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (&node == &layer) break;
    const bool after =
        fused_activation(node.op) != nullptr ||
        std::ranges::any_of(node.inputs, [&](ValueId id) { return after_layer[id]; });
    for (const ValueId id : node.outputs) after_layer[id] = after;
  }
  return !after_layer[layer.inputs[kInput]];
}

void mark_narrow_values(Graph& graph, Precision precision) {
  std::vector<bool> whole(graph.values.size());
  for (const ValueId id : graph.outputs) whole[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool gives_features =
        std::ranges::none_of(node->outputs, [&](ValueId id) { return whole[id]; });
    const bool layer = is_layer(graph, *node);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool takes_narrow = reads_type_only(node->op, i) ||
                                (layer && node->op.traits().reads(i) == Reads::kFactor) ||
                                (gives_features && carries(node->op, i));
      if (!takes_narrow) whole[node->inputs[i]] = true;
    }
    for (const ValueId id : node->outputs) {
      graph.values[id].type.precision = whole[id] ? Precision::kF32 : precision;
    }
  }
}

void choose_precisions(const Graph& graph, const Node& node, Signature& signature) {
  bool from_layer = is_layer(graph, node);
  for (size_t i = 0; i < signature.inputs.size() && fused_activation(node.op) == nullptr; ++i) {
    from_layer =
        from_layer || (carries(node.op, i) && signature.inputs[i].precision != Precision::kF32);
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    TensorType& output = signature.outputs[i];
    const bool narrow = from_layer && output.dtype == DType::kF32;
    output.precision = narrow ? graph.values[node.outputs[i]].type.precision : Precision::kF32;
  }
}

}  // namespace boxcar::cuda
