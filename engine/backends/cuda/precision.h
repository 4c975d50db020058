#pragma once

#include "engine/backends/kernel.h"
#include "engine/graph/graph.h"

// Which tensors are narrow, that is in half precision. Features are: what comes from a layer with
// weights and goes only to later ones. All else stays whole, so boxes, scores and the arithmetic on
// them are float32 in an imported graph too.

namespace boxcar::cuda {

/// Whether a layer with this weight is one of the network's own. One with a single filter is
/// arithmetic on boxes, as YOLO's mean over a distribution is, and so is one of four inputs.
inline bool multiplies_narrow(const Value& weight) {
  return weight.typed && weight.type.rank() > 1 && weight.type.shape[0] > 1 &&
         weight.type.elements() > 4 * weight.type.shape[0];
}

/// Whether it is a network's first convolution. That one multiplies in float32: rounding its pixels
/// and its weights moves scores more than rounding all the other layers' does.
bool reads_pixels(const Graph& graph, const Node& layer);

/// Records `precision` in the type of each node's output that goes only to later layers.
void mark_narrow_values(Graph& graph, Precision precision);

/// Gives it to those of a node's marked outputs that come from a layer.
void choose_precisions(const Graph& graph, const Node& node, Signature& signature);

}  // namespace boxcar::cuda
