#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/simd/simd.h"

namespace boxcar::cpu {

struct Ranked {
  float value;
  int64_t index;
};

/// Which values top_k() may take: those above `floor` that `accepts`, if it is given.
struct Eligible {
  float floor = -std::numeric_limits<float>::infinity();
  std::function<bool(const Ranked&)> accepts;
};

/// The `k` largest values, largest first, and of equals the earliest. NaN and minus infinity are
/// never taken.
std::vector<Ranked> top_k(const simd::BoxLoops& loops, std::span<const float> values, size_t k,
                          const Eligible& eligible = {});

/// Leaves the `k` best, in that order.
void keep_best(std::vector<Ranked>& ranked, size_t k);

struct NmsOptions {
  float threshold = 0.5F;
  size_t most = 0;
  bool within_groups = true;
};

/// Greedy non-maximum suppression. It stops at `most` survivors, and sorts no further than that.
Candidates suppress(const simd::BoxLoops& loops, const Candidates& candidates,
                    const NmsOptions& options);

}  // namespace boxcar::cpu
