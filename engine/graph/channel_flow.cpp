#include "engine/graph/channel_flow.h"

#include <algorithm>

namespace boxcar {

std::vector<ChannelRange> channel_sources(const Graph& graph, const Node& node, size_t output) {
  if (!is_any_of<Concat, Interpolate, MaxPool, Slice, Split>(node.op)) return {};
  const auto is_map = [&](ValueId id) {
    return graph.values[id].typed && graph.values[id].type.rank() == 4;
  };
  if (!is_map(node.inputs[0]) || !std::ranges::all_of(node.outputs, is_map)) return {};
  const auto channels = [&](ValueId id) { return graph.values[id].type.shape[1]; };
  std::vector<ChannelRange> sources = {{node.inputs[0], 0, channels(node.outputs[output])}};

  if (const auto* concat = std::get_if<Concat>(&node.op)) {
    if (concat->axis != 1 || !std::ranges::all_of(node.inputs, is_map)) return {};
    sources.clear();
    for (const ValueId id : node.inputs) sources.push_back({id, 0, channels(id)});
  } else if (const auto* split = std::get_if<Split>(&node.op)) {
    if (split->axis != 1) return {};
    for (size_t i = 0; i < output; ++i) sources[0].first += channels(node.outputs[i]);
  } else if (const auto* resize = std::get_if<Interpolate>(&node.op)) {
    if (resize->mode != Interpolate::Mode::kNearest || sources[0].count != channels(node.inputs[0]))
      return {};
  } else if (is_any_of<Slice>(node.op)) {
    const auto is_constant = [&](ValueId id) { return graph.is_constant(id); };
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) return {};
    const Slice::Cut cut = Slice::cuts(graph.inputs_of(node))[1];
    if (cut.step != 1) return {};
    sources[0].first = cut.start;
  }
  return sources;
}

SharedGrid grid_of_channels(const std::vector<ChannelRange>& sources,
                            const std::function<SharedGrid(ValueId)>& grid_of_map) {
  Grid joined;
  bool by_channel = false;
  for (const ChannelRange& range : sources) {
    const SharedGrid grid = grid_of_map(range.map);
    if (!grid || (grid->per_channel() && grid->axis != 1)) return nullptr;
    by_channel = by_channel || grid->per_channel();
    for (int64_t c = range.first; c < range.first + range.count; ++c) {
      joined.scales.push_back(grid->scale(c));
      joined.zeros.push_back(static_cast<uint8_t>(grid->zero(c)));
    }
  }
  return by_channel ? std::make_shared<const Grid>(std::move(joined)) : nullptr;
}

}  // namespace boxcar
