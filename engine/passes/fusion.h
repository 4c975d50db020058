#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/graph/graph.h"

namespace boxcar {

/// Finds the layer with weights before a node, and merges the two. Emptied nodes stay in the graph
/// for remove_dead_nodes, so indices hold throughout a pass.
class Fusion {
 public:
  explicit Fusion(Graph& graph)
      : graph_(graph), uses_(graph.use_counts()), producers_(graph.producers()) {}

  int uses(ValueId id) const { return uses_[id]; }
  Node* producer(ValueId id) {
    return producers_[id] < 0 ? nullptr : &graph_.nodes[producers_[id]];
  }

  /// The node that writes `id`, if it is a `Known` and `id` has `readers`.
  template <class Known>
  const Node* only_source(ValueId id, int readers = 1) {
    const Node* node = uses_[id] == readers ? producer(id) : nullptr;
    return node != nullptr && !node->outputs.empty() && is_any_of<Known>(node->op) ? node : nullptr;
  }

  /// For a node whose inputs are an open layer with constant weights, and a constant with one
  /// number for each of that layer's channels: those two. Otherwise the layer is null.
  std::pair<Node*, Tensor> layer_and_constant(const Node& node);

  /// The layer that writes `id`, if it has no activation yet and `id` has `readers`.
  Node* open_producer(ValueId id, int readers = 1) {
    Node* node = uses_[id] == readers ? producer(id) : nullptr;
    const Activation* activation = node != nullptr ? fused_activation(node->op) : nullptr;
    return activation != nullptr && *activation == Activation::kNone ? node : nullptr;
  }

  /// `first` takes the place and the outputs of `second`, where all inputs of both are ready.
  static void merge(Node& first, Node& second) {
    first.outputs = std::move(second.outputs);
    second = std::exchange(first, Node{});
  }

 private:
  Graph& graph_;
  std::vector<int> uses_;
  std::vector<int> producers_;
};

/// A layer's constant weight, with what leads to each channel of its result times that factor.
Tensor scaled_weight(const Op& layer, const Tensor& weight, const float* factors);

}  // namespace boxcar
