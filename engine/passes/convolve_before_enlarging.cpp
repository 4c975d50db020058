#include <algorithm>
#include <array>
#include <utility>

#include "engine/graph/quantization.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Whether it repeats each pixel of a map as ResizeNearest would.
bool repeats_pixels(const Graph& graph, const Node& node) {
  const auto* op = std::get_if<Interpolate>(&node.op);
  if (op == nullptr || op->mode != Interpolate::Mode::kNearest || !op->axes.empty() ||
      op->coordinates != Interpolate::Coordinates::kAsymmetric ||
      op->rounding != Interpolate::Rounding::kFloor || !graph.is_constant(node.inputs[1])) {
    return false;
  }
  return std::ranges::equal(graph.values[node.inputs[1]].constant.values<const float>(),
                            std::array{1.0F, 1.0F, 2.0F, 2.0F});
}

bool is_plain_pointwise(const Graph& graph, const Node& node) {
  const auto* conv = std::get_if<Conv>(&node.op);
  if (conv == nullptr || node.inputs.size() > kResidual || conv->groups != 1 ||
      conv->window.stride != 1 || conv->window.pad != 0 ||
      !graph.is_constant(node.inputs[kWeight])) {
    return false;
  }
  const Shape& filter = graph.values[node.inputs[kWeight]].type.shape;
  return filter[2] == 1 && filter[3] == 1 && !graph.values[node.inputs[kInput]].grid &&
         !graph.values[node.outputs[0]].grid;
}

/// The weights of `count` input channels from `first`.
ValueId add_share(Graph& graph, ValueId whole, int64_t first, int64_t count) {
  const Tensor all = graph.values[whole].constant;
  const Tensor share(f32({all.dim(0), count, 1, 1}));
  for (int64_t filter = 0; filter < all.dim(0); ++filter) {
    std::copy_n(all.as<float>() + filter * all.dim(1) + first, count,
                share.as<float>() + filter * count);
  }
  return graph.add_constant(graph.values[whole].name, share);
}

/// Leaves `layer` the second map, and returns the layer for the first.
Node split_off(Graph& graph, Node& layer, ValueId small, ValueId other) {
  const ValueId weight = layer.inputs[kWeight];
  const Shape filter = graph.values[weight].type.shape;
  Shape shape = graph.values[small].type.shape;
  const int64_t channels = std::exchange(shape[1], filter[0]);
  const std::string name = layer.name + ".coarse";
  const ValueId term = graph.values.size();
  graph.values.push_back({.name = name, .type = f32(shape)});

  std::get<Conv>(layer.op).resizes_residual = true;
  layer.inputs = {other, add_share(graph, weight, channels, filter[1] - channels),
                  layer.inputs[kBias], term};
  const ValueIds inputs = {small, add_share(graph, weight, 0, channels),
                           graph.add_constant(name, Tensor::zeros({filter[0]}))};
  return {name, Conv{}, inputs, {term}, layer.live_rows};
}

}  // namespace

void convolve_before_enlarging(Graph& graph, const PassTarget& /*target*/) {
  if (is_being_calibrated(graph)) return;
  const std::vector<int> producers = graph.producers();
  const auto source_of = [&](ValueId id) {
    return producers[id] >= 0 ? &graph.nodes[producers[id]] : nullptr;
  };
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  for (Node node : graph.nodes) {
    const Node* join = is_plain_pointwise(graph, node) ? source_of(node.inputs[kInput]) : nullptr;
    const auto* concat = join != nullptr ? std::get_if<Concat>(&join->op) : nullptr;
    if (concat != nullptr && concat->axis == 1 && join->inputs.size() == 2) {
      const Node* resize = source_of(join->inputs[0]);
      if (resize != nullptr && repeats_pixels(graph, *resize) &&
          graph.values[resize->inputs[0]].typed) {
        nodes.push_back(split_off(graph, node, resize->inputs[0], join->inputs[1]));
      }
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace boxcar
