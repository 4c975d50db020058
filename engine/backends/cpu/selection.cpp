#include "engine/backends/cpu/selection.h"

#include <algorithm>
#include <unordered_map>

namespace boxcar::cpu {
namespace {

constexpr auto kBetter = [](const Ranked& a, const Ranked& b) {
  return a.value > b.value || (a.value == b.value && a.index < b.index);
};

/// Leaves the `k` best, with the worst of them last.
void trim(std::vector<Ranked>& ranked, size_t k) {
  std::nth_element(ranked.begin(), ranked.begin() + static_cast<long>(k) - 1, ranked.end(),
                   kBetter);
  ranked.resize(k);
}

/// The survivors of one group so far.
class Survivors {
 public:
  std::span<const simd::BoxBlock> blocks() const { return blocks_; }

  void add(const Box& box) {
    const int64_t place = count_++ % simd::kWidestLanes;
    if (place == 0) blocks_.emplace_back();
    blocks_.back().set(place, box);
  }

 private:
  std::vector<simd::BoxBlock> blocks_;
  int64_t count_ = 0;
};

}  // namespace

// Whenever twice k are held, the worse half goes, and the floor rises. Soon nearly every vector
// is passed over with one comparison.
std::vector<Ranked> top_k(const simd::BoxLoops& loops, std::span<const float> values, size_t k,
                          const Eligible& eligible) {
  std::vector<Ranked> best;
  float floor = eligible.floor;
  const int64_t count = k == 0 ? 0 : std::ssize(values);
  for (int64_t i = 0; (i += loops.find_above(values.data() + i, count - i, floor)) < count; ++i) {
    if (eligible.accepts && !eligible.accepts({values[i], i})) continue;
    best.push_back({values[i], i});
    if (best.size() < 2 * k) continue;
    trim(best, k);
    floor = best.back().value;
  }
  keep_best(best, k);
  return best;
}

void keep_best(std::vector<Ranked>& ranked, size_t k) {
  if (ranked.size() > k) trim(ranked, k);
  std::sort(ranked.begin(), ranked.end(), kBetter);
}

Candidates suppress(const simd::BoxLoops& loops, const Candidates& candidates,
                    const NmsOptions& options) {
  std::vector<Ranked> heap;
  heap.reserve(candidates.size());
  for (const Candidate& candidate : candidates) heap.push_back({candidate.score, std::ssize(heap)});
  const auto worse = [](const Ranked& a, const Ranked& b) { return kBetter(b, a); };
  std::make_heap(heap.begin(), heap.end(), worse);

  // A label that a graph gives may be any number.
  std::unordered_map<int32_t, Survivors> groups;
  Candidates kept;
  for (; !heap.empty() && kept.size() < options.most; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), worse);
    const Candidate& next = candidates[heap.back().index];
    Survivors& group = groups[options.within_groups ? next.group : 0];
    if (loops.overlaps_any(next.box, group.blocks(), options.threshold)) continue;
    group.add(next.box);
    kept.push_back(next);
  }
  return kept;
}

}  // namespace boxcar::cpu
