#include "engine/backends/greedy_nms.h"

#include <algorithm>

namespace boxcar {

Candidates greedy_nms(const Candidates& candidates, float threshold, size_t most, Within within) {
  Candidates kept;
  for (auto next = candidates.begin(); next != candidates.end() && kept.size() < most; ++next) {
    const auto covers = [&](const Candidate& better) {
      return (within == Within::kAll || better.group == next->group) &&
             intersection_over_union(better.box, next->box) > threshold;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(*next);
  }
  return kept;
}

}  // namespace boxcar
