#pragma once

#include "engine/backends/cuda/runtime/libraries.h"

// Calls of cuDNN and cuBLASLt, through plans that all of a GPU's workers share. A Problem is a
// Convolution or a Product. These are thread-safe.

namespace boxcar::cuda {

/// Makes the problem's plan if there is none yet, and returns whether that has a kernel.
template <class Problem>
bool plan_call(Gpu& gpu, const Problem& problem);

/// If the library has no kernel for the problem, it returns false where that has an epilogue, and
/// fails where it has none.
template <class Problem>
bool enqueue_call(LibraryState& state, const Problem& problem, const Addresses& addresses);

}  // namespace boxcar::cuda
