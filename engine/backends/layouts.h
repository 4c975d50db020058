#pragma once

#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// On the tuned backends, a tensor of rank 4 is channels-last where it is a map, and plain where it
// is not, as the heads of an attention are. Most operators pass on the layout that they get.

namespace boxcar {

/// For a graph's input, which is a map if it can be one.
inline TensorType as_map(TensorType type) {
  type.layout = type.rank() == 4 ? Layout::kChannelsLast : Layout::kPlain;
  return type;
}

/// Sets the layouts of the signature's outputs.
void choose_layouts(const Op& op, Signature& signature);

/// Whether the operator's result is, byte for byte, its first input.
bool only_renames(const Op& op, const Signature& signature);

}  // namespace boxcar
