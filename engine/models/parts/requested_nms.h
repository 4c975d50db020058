#pragma once

#include "engine/graph/graph.h"

namespace boxcar {

/// Gives the input `overlaps` to the NMS that chooses a finished graph's detections within each
/// class, so that a request can set its threshold. False if the graph has no such NMS of ours.
bool connect_requested_nms(Graph& graph, ValueId overlaps);

}  // namespace boxcar
