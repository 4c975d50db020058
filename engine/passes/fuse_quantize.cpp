#include <algorithm>
#include <numeric>

#include "engine/graph/channel_flow.h"
#include "engine/graph/quantization.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

bool same(const SharedGrid& a, const SharedGrid& b) { return a && b && *a == *b; }

/// Has nodes read other values than they did. An output of the graph keeps its writer.
class Renaming {
 public:
  explicit Renaming(const Graph& graph) : names_(graph.values.size()) {
    std::iota(names_.begin(), names_.end(), 0);
  }
  void rename(ValueId from, ValueId to) { names_[from] = to; }
  void apply(Node& node) const {
    for (ValueId& id : node.inputs) id = names_[id];
  }

 private:
  ValueIds names_;
};

/// Rounds each value to each grid once. Returns the grid that each value is then known to be on.
std::vector<SharedGrid> remove_repeats(Graph& graph) {
  std::vector<SharedGrid> grids(graph.values.size());
  std::vector<std::vector<const Node*>> roundings(graph.values.size());
  Renaming renaming(graph);
  for (Node& node : graph.nodes) {
    renaming.apply(node);
    // The largest of some numbers on a channel's grid is on it too.
    if (const SharedGrid grid = is_any_of<MaxPool>(node.op) ? grids[node.inputs[0]] : nullptr;
        grid && (!grid->per_channel() || grid->axis == 1)) {
      grids[node.outputs[0]] = grid;
    }
    if (const SharedGrid grid = moves_elements(node.op) ? grids[node.inputs[0]] : nullptr;
        grid && !grid->per_channel()) {
      for (const ValueId id : node.outputs) grids[id] = grid;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (SharedGrid& grid = grids[node.outputs[i]]; !grid) {
        grid = grid_of_channels(channel_sources(graph, node, i),
                                [&](ValueId id) { return grids[id]; });
      }
    }
    const auto* op = std::get_if<Quantize>(&node.op);
    if (op == nullptr) continue;
    const ValueId input = node.inputs[0];
    const auto earlier = std::ranges::find_if(roundings[input], [&](const Node* other) {
      return same(grids[other->outputs[0]], op->grid) && other->live_rows == node.live_rows;
    });
    grids[node.outputs[0]] = op->grid;
    if (same(grids[input], op->grid)) {
      renaming.rename(node.outputs[0], input);
    } else if (earlier != roundings[input].end()) {
      renaming.rename(node.outputs[0], (*earlier)->outputs[0]);
    } else {
      roundings[input].push_back(&node);
    }
  }
  remove_dead_nodes(graph);
  return grids;
}

/// Gives a value its grid unless the host reads it, or its channels might not lie side by side.
void mark_coded_values(Graph& graph, std::vector<SharedGrid> grids) {
  std::vector<bool> by_channel(grids.size());
  const auto touches = [&](ValueId id, const Op& op) {
    if (grids[id] && grids[id]->axis == channel_axis(op)) by_channel[id] = true;
  };
  for (const ValueId id : graph.outputs) grids[id] = nullptr;
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (shapes_from(node.op, i) || !subgraphs(node.op).empty()) grids[node.inputs[i]] = nullptr;
    }
    if (is_any_of<Conv, ExpandedDepthwise, Linear, MaxPool>(node.op)) {
      touches(node.inputs[kInput], node.op);
      if (node.inputs.size() == kResidual + 1) touches(node.inputs[kResidual], node.op);
    }
    if (is_any_of<MaxPool>(node.op)) touches(node.outputs[0], node.op);
    for (const ChannelRange& range : channel_sources(graph, node)) touches(range.map, node.op);
    if (is_any_of<GlobalAveragePool, RoiAlign, RoiLinear>(node.op)) {
      for (const ValueId id : node.inputs) touches(id, node.op);
    }
  }
  for (ValueId id = 0; id < grids.size(); ++id) {
    if (grids[id] && (by_channel[id] || !grids[id]->per_channel()))
      graph.values[id].grid = grids[id];
  }
}

}  // namespace

void fuse_quantize(Graph& graph, const PassTarget& target) {
  if (target.factors != Precision::kInt8) return;
  mark_coded_values(graph, remove_repeats(graph));
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    if (!is_any_of<Quantize>(node.op) || fusion.uses(node.inputs[0]) != 1) continue;
    const SharedGrid& grid = graph.values[node.outputs[0]].grid;
    Node* before = fusion.producer(node.inputs[0]);
    if (grid && before != nullptr && graph.values[node.inputs[0]].grid == nullptr &&
        is_any_of<Activate, Add, Concat, Conv, ExpandedDepthwise, Linear, Mul, RoiAlign>(
            before->op) &&
        (!grid->per_channel() || is_any_of<Activate, Add, Mul>(before->op) ||
         grid->axis == channel_axis(before->op))) {
      Fusion::merge(*before, node);
    }
  }
}

}  // namespace boxcar
