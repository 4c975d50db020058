#pragma once

#include <functional>
#include <vector>

#include "engine/graph/graph.h"

// Some operators only copy elements of maps, and keep each channel together. A grid for each
// channel passes through those, so their codes need no rounding on the way.

namespace boxcar {

/// `count` channels of a map, from `first`.
struct ChannelRange {
  ValueId map;
  int64_t first;
  int64_t count;
};

/// Where the channels of the node's `output`th result come from, in order. Empty unless it is a
/// Concat or a Split of channels, a Slice, a MaxPool or a resize to the nearest, on typed maps.
std::vector<ChannelRange> channel_sources(const Graph& graph, const Node& node, size_t output = 0);

/// The grid that those channels are on. Null unless each of their maps is on one, and some of those
/// have a scale for each channel.
SharedGrid grid_of_channels(const std::vector<ChannelRange>& sources,
                            const std::function<SharedGrid(ValueId)>& grid_of_map);

}  // namespace boxcar
