#pragma once

#include "engine/backends/cpu/simd/simd.h"

namespace boxcar::simd {

#if defined(__aarch64__)
/// Products of Words::kBytes, for a processor that has Arm's dot-product instructions.
GemmLoops neon_dot_loops();
#endif

}  // namespace boxcar::simd
