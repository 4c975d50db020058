#include <algorithm>

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/box_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

int64_t find_above(const float* values, int64_t count, float floor) {
  int64_t i = 0;
  while (i + kLanes <= count && hn::AllFalse(Floats(), hn::Gt(load(values + i), all(floor)))) {
    i += kLanes;
  }
  while (i < count && !(values[i] > floor)) ++i;
  return i;
}

/// Moves the sides `low` and `high` of a vector of boxes.
HWY_INLINE void decode_axis(V shift, V log_scale, float limit, V& low, V& high) {
  const V extent = high - low;
  const V centre = shift * extent + (low + all(0.5F) * extent);
  const V scale = exponential(at_most(BoxCoder::kLargestLogScale, log_scale));
  const V half = all(0.5F) * (scale * extent);
  low = clamp(centre - half, 0, limit);
  high = clamp(centre + half, 0, limit);
}

void decode(const BoxCoder& coder, const Box* anchors, const float* deltas, int64_t count,
            float height, float width, Box* output) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t boxes = std::min(kLanes, count - first);
    BoxBlock sides;
    float moves[4][kLanes] = {};
    for (int64_t i = 0; i < boxes; ++i) {
      sides.set(i, anchors[first + i]);
      for (int d = 0; d < 4; ++d) moves[d][i] = deltas[4 * (first + i) + d];
    }
    const auto axis = [&](int d, float limit, float* lows, float* highs) BOXCAR_INLINE_LAMBDA {
      V low = load(lows);
      V high = load(highs);
      decode_axis(load(moves[d]) / all(coder.weights[d]),
                  load(moves[d + 2]) / all(coder.weights[d + 2]), limit, low, high);
      store(low, lows);
      store(high, highs);
    };
    axis(0, width, sides.x1.data(), sides.x2.data());
    axis(1, height, sides.y1.data(), sides.y2.data());
    for (int64_t i = 0; i < boxes; ++i) {
      output[first + i] = {sides.x1[i], sides.y1[i], sides.x2[i], sides.y2[i]};
    }
  }
}

// The same operations in the same order as intersection_over_union, for the same survivors.
bool overlaps_any(const Box& box, std::span<const BoxBlock> others, float threshold) {
  const V area = all(box.area());
  for (const BoxBlock& block : others) {
    for (int64_t i = 0; i < kWidestLanes; i += kLanes) {
      const V x1 = load(&block.x1[i]);
      const V y1 = load(&block.y1[i]);
      const V x2 = load(&block.x2[i]);
      const V y2 = load(&block.y2[i]);
      const V width = hn::Max(all(0), hn::Min(x2, all(box.x2)) - hn::Max(x1, all(box.x1)));
      const V height = hn::Max(all(0), hn::Min(y2, all(box.y2)) - hn::Max(y1, all(box.y1)));
      const V shared = width * height;
      const V overlap = shared / ((x2 - x1) * (y2 - y1) + area - shared);
      if (!hn::AllFalse(Floats(), hn::Gt(overlap, all(threshold)))) return true;
    }
  }
  return false;
}

int64_t find_near(const Gaussian& box, std::span<const GaussianBlock> others, int64_t first,
                  float limit) {
  const int64_t end = std::ssize(others) * kWidestLanes;
  for (int64_t at = first - first % kLanes; at < end; at += kLanes) {
    const GaussianBlock& block = others[at / kWidestLanes];
    const int64_t i = at % kWidestLanes;
    const V x = load(&block.x[i]) - all(box.x);
    const V y = load(&block.y[i]) - all(box.y);
    const V xx = load(&block.xx[i]) + all(box.xx);
    const V yy = load(&block.yy[i]) + all(box.yy);
    const V xy = load(&block.xy[i]) + all(box.xy);
    const V apart = (xx * (y * y) + yy * (x * x) - all(2) * xy * x * y) /
                    (all(4) * (xx * yy - xy * xy + all(Gaussian::kEpsilon)));
    if (hn::AllFalse(Floats(), hn::Lt(apart, all(limit)))) continue;
    float lanes[kLanes];
    store(apart, lanes);
    for (int64_t lane = std::max<int64_t>(first - at, 0); lane < kLanes; ++lane) {
      if (lanes[lane] < limit) return at + lane;
    }
  }
  return end;
}

BoxLoops loops() { return {find_above, decode, overlaps_any, find_near}; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
BoxLoops box_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
