// The register tile of every product. `Factors::multiply_add(a, b, sum)` says what a 32-bit word
// of a row and one of the weights add to a sum; to the tile, all three are only floats to move.
// With `Factors::kFinishes`, it also adds the residual and applies the activation.
#if defined(BOXCAR_SIMD_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef BOXCAR_SIMD_TILES_INL_H_
#undef BOXCAR_SIMD_TILES_INL_H_
#else
#define BOXCAR_SIMD_TILES_INL_H_
#endif

#include <algorithm>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {

/// Calls `body(row, vector)` for each register of a tile, unrolled so that they stay registers.
template <int kVectors, class Body>
HWY_INLINE void each_register(const Body& body) {
  BOXCAR_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) body(r, v);
  }
}

/// What is left to fetch for later. It is spread over the whole tile, so that it never comes in a
/// burst: a turn comes with each line of `a` that a panel reads.
struct Fetch {
  int rows_at_once;
  int first_row;
  const float* weights;
  const float* end_of_weights;
  int64_t floats_a_turn;
};

/// The panel that starts at `column`. `last` gives access to its last vector.
template <class Factors, int kVectors, class Last>
HWY_INLINE void multiply_panel(const GemmRows& job, int64_t column, Last last, Fetch& fetch) {
  const auto read = [&](const float* row, int v) BOXCAR_INLINE_LAMBDA {
    const float* at = row + column + v * kLanes;
    return v == kVectors - 1 ? last.load(at) : load(at);
  };
  const auto fetch_next = [&](const auto& rows) BOXCAR_INLINE_LAMBDA {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      if (v * kLanes % kWidestLanes == 0) prefetch(rows[r], job.c_ahead + column + v * kLanes);
    });
  };

  V sums[kTileRows][kVectors];
  if (job.c_ahead != 0) fetch_next(job.c);
  if (job.accumulate) {
    each_register<kVectors>([&](int r, int v)
                                BOXCAR_INLINE_LAMBDA { sums[r][v] = read(job.c[r], v); });
  } else {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      sums[r][v] = job.bias != nullptr ? load(job.bias + column + v * kLanes) : all(0);
    });
    if (Factors::kFinishes && job.residual[0] != nullptr) {
      if (job.residual[0] != job.c[0]) fetch_next(job.residual);
      each_register<kVectors>([&](int r, int v)
                                  BOXCAR_INLINE_LAMBDA { sums[r][v] += read(job.residual[r], v); });
    }
  }

  const std::array<const float*, kTileRows> a = job.a;
  const float* b = job.b + column * job.depth * job.runs;
  const auto step = [&](int64_t k) BOXCAR_INLINE_LAMBDA {
    each_register<kVectors>([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      if constexpr (Factors::kInPairs && kVectors == 2) {
        if (v == 0) Factors::multiply_add_two(all(a[r][k]), load(b), load(b + kLanes), sums[r]);
      } else {
        sums[r][v] = Factors::multiply_add(all(a[r][k]), load(b + v * kLanes), sums[r][v]);
      }
    });
    b += kVectors * kLanes;
  };
  const int end_row = std::min(kTileRows, fetch.first_row + fetch.rows_at_once);
  if (fetch.weights >= fetch.end_of_weights) fetch.floats_a_turn = 0;
  for (int64_t run = 0; run < job.runs; ++run) {
    int64_t k = run * job.run_stride;
    const int64_t end = k + job.depth;
    for (; k + kWidestLanes <= end; k += kWidestLanes) {
      for (int r = fetch.first_row; r < end_row; ++r) prefetch(job.a[r], k + job.a_ahead);
      for (int64_t i = 0; i < fetch.floats_a_turn; i += kWidestLanes) prefetch(fetch.weights, i);
      fetch.weights += fetch.floats_a_turn;
      BOXCAR_UNROLL
      for (int i = 0; i < kWidestLanes; ++i) step(k + i);
    }
    for (; k < end; ++k) step(k);
  }
  fetch.first_row = end_row;

  const Activation activation = Factors::kFinishes ? job.activation : Activation::kNone;
  if (activation == Activation::kRelu) {
    each_register<kVectors>([&](int r, int v)
                                BOXCAR_INLINE_LAMBDA { sums[r][v] = at_least(0, sums[r][v]); });
  } else if (activation != Activation::kNone) {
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
template <class Factors, int kVectors>
HWY_NOINLINE void multiply_rest(const GemmRows& job, int64_t column, int64_t left, Fetch fetch) {
  const int64_t in_last = left - (kVectors - 1) * kLanes;
  if (in_last == kLanes) {
    multiply_panel<Factors, kVectors>(job, column, Whole{}, fetch);
  } else if (in_last > 0) {
    multiply_panel<Factors, kVectors>(job, column, Part{static_cast<size_t>(in_last)}, fetch);
  } else if constexpr (kVectors > 1) {
    multiply_rest<Factors, kVectors - 1>(job, column, left, fetch);
  }
}

template <class Factors>
void multiply_rows(const GemmRows& job) {
  const auto panels = static_cast<int>((job.columns + kPanelWidth - 1) / kPanelWidth);
  constexpr std::array kRowsAtOnce = {0, 6, 3, 2, 2, 2, 1};  // By the number of panels.
  Fetch fetch{kRowsAtOnce[job.a_ahead != 0 ? std::min(panels, kTileRows) : 0], 0,
              job.b_ahead.data(), std::to_address(job.b_ahead.end()), 0};
  const auto turns = static_cast<int>(job.depth / kWidestLanes * job.runs) * panels;
  if (const auto lines = static_cast<int>(job.b_ahead.size() / kWidestLanes);
      lines > 0 && turns > 0) {
    fetch.floats_a_turn = (lines + turns - 1) / turns * kWidestLanes;
  }
  int64_t column = 0;
  for (; column + kPanelWidth <= job.columns; column += kPanelWidth) {
    multiply_panel<Factors, kPanelVectors>(job, column, Whole{}, fetch);
  }
  if (column < job.columns)
    multiply_rest<Factors, kPanelVectors>(job, column, job.columns - column, fetch);
  for (int r = 0; Factors::kFinishes && is_smooth(job.activation) && r < kTileRows; ++r) {
    if (r == 0 || job.c[r] != job.c[r - 1])
      activate_if_smooth(job.activation, job.c[r], job.columns);
  }
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
