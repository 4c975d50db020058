#pragma once

#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// A tensor of rank 4 is channels-last where it is a map, and plain where it is not, as the heads of
// an attention are. Most operators pass on the layout that they get.

namespace boxcar::cpu {

/// Sets the layouts of the signature's outputs.
void choose_layouts(const Op& op, Signature& signature);

/// A kernel that needs its tensors in one layout. Any that is in the other goes through scratch.
Kernel in_layout(Layout layout, const Op& op, Kernel kernel);

/// Whether the operator's result is, byte for byte, its first input.
bool only_renames(const Op& op, const Signature& signature);

}  // namespace boxcar::cpu
