#include <algorithm>

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/gemm_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

/// Calls `body(row, vector)` for each register of a tile, unrolled so that they stay registers.
template <int kVectors, class Body>
HWY_INLINE void each_register(const Body& body) {
  BOXCAR_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) body(r, v);
  }
}

/// The panel that starts at `column`. `last` gives access to its last vector.
template <int kVectors, class Last>
HWY_NOINLINE void multiply_panel(const GemmRows& job, int64_t column, Last last, Pixels ahead) {
  const auto read = [&](const float* row, int v) BOXCAR_INLINE_LAMBDA {
    const float* at = row + column + v * kLanes;
    return v == kVectors - 1 ? last.load(at) : load(at);
  };

  V sums[kTileRows][kVectors];
  if (job.accumulate) {
    each_register<kVectors>([&](int r, int v)
                                BOXCAR_INLINE_LAMBDA { sums[r][v] = read(job.c[r], v); });
  } else {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      sums[r][v] = job.bias != nullptr ? load(job.bias + column + v * kLanes) : all(0);
    });
  }

  const std::array<const float*, kTileRows> a = job.a;
  const int64_t depth = job.depth;
  const float* b = job.b + column * depth;
  const auto step = [&](int64_t k) BOXCAR_INLINE_LAMBDA {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      sums[r][v] = hn::MulAdd(all(a[r][k]), load(b + v * kLanes), sums[r][v]);
    });
    b += kVectors * kLanes;
  };
  int64_t k = 0;
  for (; k + kWidestLanes <= depth; k += kWidestLanes) {
    for (const float* run : ahead) prefetch(run, k);
    BOXCAR_UNROLL
    for (int i = 0; i < kWidestLanes; ++i) step(k + i);
  }
  for (; k < depth; ++k) step(k);

  if (job.residual[0] != nullptr) {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      sums[r][v] = sums[r][v] + read(job.residual[r], v);
    });
  }
  if (const Activation activation = job.activation; activation != Activation::kNone) {
    each_register<kVectors>(
        [&](int r, int v) BOXCAR_INLINE_LAMBDA { sums[r][v] = activated(activation, sums[r][v]); });
  }
  const std::array<float*, kTileRows> c = job.c;
  each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
    float* at = c[r] + column + v * kLanes;
    v == kVectors - 1 ? last.store(sums[r][v], at) : store(sums[r][v], at);
  });
}

/// Picks the tile for the last `left` columns, which take at most kVectors vectors.
template <int kVectors>
void multiply_rest(const GemmRows& job, int64_t column, int64_t left, Pixels ahead) {
  const int64_t in_last = left - (kVectors - 1) * kLanes;
  if (in_last >= kLanes) {
    multiply_panel<kVectors>(job, column, Whole{}, ahead);
  } else if (in_last > 0) {
    multiply_panel<kVectors>(job, column, Part{static_cast<size_t>(in_last)}, ahead);
  } else if constexpr (kVectors > 1) {
    multiply_rest<kVectors - 1>(job, column, left, ahead);
  }
}

void multiply(const GemmRows& job) {
  const auto panels = static_cast<uint32_t>((job.columns + kPanelWidth - 1) / kPanelWidth);
  Pixels ahead = job.ahead;
  const uint32_t share = (static_cast<uint32_t>(ahead.size()) + panels - 1) / panels;
  for (int64_t column = 0; column < job.columns; column += kPanelWidth) {
    const Pixels mine = ahead.first(std::min<size_t>(share, ahead.size()));
    ahead = ahead.subspan(mine.size());
    multiply_rest<kPanelVectors>(job, column, job.columns - column, mine);
  }
}

GemmLoops loops() { return {kLanes, kPanelWidth, multiply}; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
GemmLoops gemm_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
