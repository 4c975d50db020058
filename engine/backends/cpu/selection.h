#pragma once

#include <span>
#include <vector>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/simd/simd.h"

namespace boxcar::cpu {

struct Ranked {
  float value;
  int64_t index;
};

/// The `k` largest values, largest first, and of equals the earliest. NaN and minus infinity are
/// never taken.
std::vector<Ranked> top_k(const simd::BoxLoops& loops, std::span<const float> values, size_t k);

struct NmsOptions {
  float threshold = 0.5F;
  size_t most = 0;
  bool within_groups = true;
};

/// Greedy non-maximum suppression. It stops at `most` survivors, and sorts no further than that.
Candidates suppress(const simd::BoxLoops& loops, const Candidates& candidates,
                    const NmsOptions& options);

}  // namespace boxcar::cpu
