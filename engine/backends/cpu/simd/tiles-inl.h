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
#include <type_traits>
#include <utility>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {

template <class Body, int... kIndices>
HWY_INLINE void call_with_each(const Body& body, std::integer_sequence<int, kIndices...> /*all*/) {
  (body(kIndices), ...);
}
/// Calls `body(i)` for each i below kCount. A pragma would unroll too late for GCC, which by then
/// has put the arrays that `i` indexes in memory.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  call_with_each(body, std::make_integer_sequence<int, kCount>());
}

/// The sums of kTiles tiles from `tile` on, in kVectors vectors from `column` on. `last` gives
/// access to the last of those vectors.
template <int kTiles, int kVectors, class Last>
struct Registers {
  using Sums = V[kTiles * kTileRows][kVectors];

  /// Calls `body(row, vector)` for each, unrolled so that they stay registers.
  template <class Body>
  static HWY_INLINE void each(const Body& body) {
    unrolled<kTiles * kTileRows * kVectors>(
        [&](int i) BOXCAR_INLINE_LAMBDA { body(i / kVectors, i % kVectors); });
  }

  /// The rows of c or of the residual. A copy, which the stores cannot alias.
  template <class Float>
  struct Rows {
    HWY_INLINE Float* at(int r, int v) const {
      return rows[r % kTileRows] + first + r / kTileRows * step + v * kLanes;
    }
    std::array<Float*, kTileRows> rows;
    int64_t first;
    int64_t step;
  };
  HWY_INLINE Rows<float> results() const { return {job.c, tile * job.c_step + column, job.c_step}; }
  HWY_INLINE Rows<const float> residual() const {
    return {job.residual, tile * job.residual_step + column, job.residual_step};
  }
  template <class Float>
  HWY_INLINE V read(const Rows<Float>& rows, int r, int v) const {
    return v == kVectors - 1 ? last.load(rows.at(r, v)) : load(rows.at(r, v));
  }
  template <class Float>
  HWY_INLINE void fetch(const Rows<Float>& rows) const {
    each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      if (v * kLanes % kWidestLanes == 0) prefetch(rows.at(r, v), job.c_ahead);
    });
  }
  HWY_INLINE void fetch_later_rows() const {
    if (job.c_ahead == 0) return;
    fetch(results());
    if (job.residual[0] != nullptr && job.residual[0] != job.c[0]) fetch(residual());
  }

  /// Calls `take(row, vector, start)` with what each sum starts from.
  template <bool kFinishes, class Take>
  HWY_INLINE void start(const Take& take) const {
    const auto bias = [&](int v) BOXCAR_INLINE_LAMBDA {
      return job.bias != nullptr ? load(job.bias + column + v * kLanes) : all(0);
    };
    if (job.accumulate) {
      each([&, c = results()](int r, int v) BOXCAR_INLINE_LAMBDA { take(r, v, read(c, r, v)); });
    } else if (kFinishes && job.residual[0] != nullptr && !job.adds_last) {
      each([&, term = residual()](int r, int v)
               BOXCAR_INLINE_LAMBDA { take(r, v, bias(v) + read(term, r, v)); });
    } else {
      each([&](int r, int v) BOXCAR_INLINE_LAMBDA { take(r, v, bias(v)); });
    }
  }

  template <bool kFinishes>
  HWY_INLINE void finish(Sums& sums) const {
    if constexpr (kFinishes) {
      with_activation(job.activation, [&](const auto& activate) BOXCAR_INLINE_LAMBDA {
        each([&](int r, int v) BOXCAR_INLINE_LAMBDA { sums[r][v] = activate(sums[r][v]); });
      });
      if (job.adds_last && job.residual[0] != nullptr) {
        each([&, term = residual()](int r, int v)
                 BOXCAR_INLINE_LAMBDA { sums[r][v] += read(term, r, v); });
      }
    }
    each([&, c = results()](int r, int v) BOXCAR_INLINE_LAMBDA {
      v == kVectors - 1 ? last.store(sums[r][v], c.at(r, v)) : store(sums[r][v], c.at(r, v));
    });
  }

  const GemmRows& job;
  int64_t tile;
  int64_t column;
  Last last;
};

/// The weights that are left to fetch for later. They are spread over the whole job, so that they
/// never come in a burst: a turn comes with each line of `a` that a panel reads.
struct WeightsToFetch {
  WeightsToFetch(const GemmRows& job, int64_t panels)
      : next(job.b_ahead.data()), end(std::to_address(job.b_ahead.end())) {
    if (job.b_ahead.empty()) return;
    const auto turns =
        static_cast<int>(job.depth / kWidestLanes * job.runs * job.lines * panels * job.tiles);
    const auto lines = static_cast<int>(job.b_ahead.size() / kWidestLanes);
    if (turns > 0) floats_a_turn = (lines + turns - 1) / turns * kWidestLanes;
  }
  HWY_INLINE void take_turn() {
    if (next >= end) return;
    for (int64_t i = 0; i < floats_a_turn; i += kWidestLanes) prefetch(next, i);
    next += floats_a_turn;
  }

  const float* next;
  const float* end;
  int64_t floats_a_turn = 0;
};

/// Calls `body(first)` with where each run of a row of `a` starts.
template <class Body>
HWY_INLINE void each_run(const GemmRows& job, int64_t tile, const Body& body) {
  for (int64_t line = 0; line < job.lines; ++line) {
    for (int64_t run = 0; run < job.runs; ++run)
      body(tile * job.a_step + line * job.line_stride + run * job.run_stride);
  }
}

/// The first panel also fetches the rows of a later tile.
template <class Factors, int kTiles, int kVectors, class Last>
HWY_INLINE void multiply_panel(const GemmRows& job, int64_t tile, int64_t column, Last last,
                               WeightsToFetch& weights) {
  V sums[kTiles * kTileRows][kVectors];
  const Registers<kTiles, kVectors, Last> registers{job, tile, column, last};
  registers.fetch_later_rows();
  registers.template start<Factors::kFinishes>([&](int r, int v, V start)
                                                   BOXCAR_INLINE_LAMBDA { sums[r][v] = start; });

  const std::array<const float*, kTileRows> a = job.a;
  const int64_t a_step = job.a_step;
  const float* b = job.b + column * job.whole_depth();
  const auto step = [&](int64_t k) BOXCAR_INLINE_LAMBDA {
    registers.each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      const V factor = all(a[r % kTileRows][k + r / kTileRows * a_step]);
      if constexpr (Factors::kTwoAtOnce && kVectors == 2) {
        if (v == 0) Factors::multiply_add_two(factor, load(b), load(b + kLanes), sums[r]);
      } else {
        sums[r][v] = Factors::multiply_add(factor, load(b + v * kLanes), sums[r][v]);
      }
    });
    b += kVectors * kLanes;
  };
  const bool fetches_rows = column == 0 && job.a_ahead != 0 && kTiles == 1;
  each_run(job, tile, [&](int64_t k) BOXCAR_INLINE_LAMBDA {
    const int64_t end = k + job.depth;
    for (; k + kWidestLanes <= end; k += kWidestLanes) {
      if (fetches_rows) {
        BOXCAR_UNROLL
        for (int r = 0; r < kTileRows; ++r) prefetch(a[r], k + job.a_ahead);
      }
      weights.take_turn();
      _Pragma("GCC unroll 8") for (int i = 0; i < kWidestLanes; ++i) step(k + i);
    }
    for (; k < end; ++k) step(k);
  });
  registers.template finish<Factors::kFinishes>(sums);
}

/// Some tiles or columns: the first, and the one after the last.
struct Span {
  int64_t first;
  int64_t end;
};

template <class Factors, int kVectors, class Last>
HWY_NOINLINE void multiply_tiles(const GemmRows& job, Span tiles, Span columns, Last last,
                                 WeightsToFetch& shared) {
  WeightsToFetch weights = shared;
  int64_t tile = tiles.first;
  if constexpr (kVectors == 1) {  // Six sums are too few to hide a multiply-add's latency.
    for (; tile + 2 <= tiles.end; tile += 2)
      multiply_panel<Factors, 2, kVectors>(job, tile, columns.first, last, weights);
  }
  for (; tile < tiles.end; ++tile) {
    for (int64_t column = columns.first; column < columns.end; column += kPanelWidth)
      multiply_panel<Factors, 1, kVectors>(job, tile, column, last, weights);
  }
  shared = weights;
}

/// Calls `body(vectors, last)` with the registers that `columns` take, of at most kVectors.
template <int kVectors, class Body>
HWY_INLINE void with_width(int64_t columns, const Body& body) {
  const int64_t in_last = columns - (kVectors - 1) * kLanes;
  if (in_last >= kLanes) {
    body(std::integral_constant<int, kVectors>(), Whole{});
  } else if (in_last > 0) {
    body(std::integral_constant<int, kVectors>(), Part{static_cast<size_t>(in_last)});
  } else if constexpr (kVectors > 1) {
    with_width<kVectors - 1>(columns, body);
  }
}

template <class Factors>
void multiply_rows(const GemmRows& job) {
  WeightsToFetch weights(job, (job.columns + kPanelWidth - 1) / kPanelWidth);
  const int64_t whole = job.columns / kPanelWidth * kPanelWidth;
  // Rows stay in L1 until a narrower last panel has passed over them too.
  const int64_t at_once = whole == 0 || whole == job.columns ? job.tiles : 2;
  for (int64_t tile = 0; tile < job.tiles; tile += at_once) {
    const Span tiles = {tile, std::min(job.tiles, tile + at_once)};
    if (whole > 0) multiply_tiles<Factors, kPanelVectors>(job, tiles, {0, whole}, Whole{}, weights);
    with_width<kPanelVectors>(
        job.columns - whole, [&](auto vectors, auto last) BOXCAR_INLINE_LAMBDA {
          multiply_tiles<Factors, vectors()>(job, tiles, {whole, job.columns}, last, weights);
        });
  }
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
