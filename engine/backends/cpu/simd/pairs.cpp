// Winograd's inner product of 1968, for processors whose adders idle while they multiply:
//
//   a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2
//
// That is one multiply-add and two additions, in place of two multiply-adds, since a1 a2 is the
// same for a whole row and b1 b2 for a whole column. Ten of each sixteen terms go in pairs, which
// gives both kinds of unit about as much to do.
//
// The sums lose precision unless both sides are of one size. So each row and each column is first
// scaled by a power of two, which is exact, until its mean square is near 1. A result depends on
// its own row and column alone.

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/pairs.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

/// Within a vector of a row, term i pairs with term i + kPairs.
constexpr int kPairs = 5;
constexpr int kVectorsInPanel = 2;
constexpr int64_t kWidth = kVectorsInPanel * kLanes;
constexpr float kMostExponent = 40;
constexpr __mmask16 kAll = 0xFFFF;

/// A tile's rows, scaled, and what undoes that and the pairing.
struct ScaledRows {
  alignas(64) float values[kMostPairedDepth * kTileRows];  ///< A vector of each row in turn.
  alignas(64) float terms[kLanes];                         ///< As place_of() has them.
  alignas(64) float inverses[kLanes];

  static constexpr int place_of(int row) { return row / 4 * 8 + row % 4; }
};

/// Sums each half of each of six vectors. A row's low half goes to its place_of(), and its high
/// half four lanes further.
HWY_INLINE V sum_halves(const V (&rows)[kTileRows]) {
  const auto interleaved = [](V a, V b) BOXCAR_INLINE_LAMBDA {
    return V{_mm512_maskz_unpacklo_ps(kAll, a.raw, b.raw)} +
           V{_mm512_maskz_unpackhi_ps(kAll, a.raw, b.raw)};
  };
  const auto by_quarter = [](V a, V b) BOXCAR_INLINE_LAMBDA {
    return V{_mm512_maskz_shuffle_ps(kAll, a.raw, b.raw, 0x44)} +
           V{_mm512_maskz_shuffle_ps(kAll, a.raw, b.raw, 0xEE)};
  };
  const V first = by_quarter(interleaved(rows[0], rows[1]), interleaved(rows[2], rows[3]));
  const V rest = by_quarter(interleaved(rows[4], rows[5]), all(0));
  return V{_mm512_maskz_shuffle_f32x4(kAll, first.raw, rest.raw, 0x88)} +
         V{_mm512_maskz_shuffle_f32x4(kAll, first.raw, rest.raw, 0xDD)};
}

template <int kBy>
HWY_INLINE V rotated(V x) {
  const __m512i bits = _mm512_castps_si512(x.raw);
  return V{_mm512_castsi512_ps(_mm512_maskz_alignr_epi32(kAll, bits, bits, kBy))};
}

/// The power of two that is nearest to the root of the mean of `count` squares.
HWY_INLINE V size_of(V squares, int64_t count) {
  const V means = squares * all(1 / static_cast<float>(count));
  const V exponents{_mm512_maskz_getexp_ps(kAll, means.raw)};
  const V halves =
      clamp(hn::MulAdd(exponents, all(0.5F), all(0.5F)), -kMostExponent, kMostExponent);
  return V{_mm512_maskz_scalef_ps(kAll, all(1).raw, halves.raw)};
}

HWY_NOINLINE void scale_rows(const GemmRows& job, int64_t tile, ScaledRows& scaled) {
  const std::array<const float*, kTileRows> a = job.a;
  const int64_t depth = job.depth;
  V paired[kTileRows];
  V squares[kTileRows];
  BOXCAR_UNROLL
  for (int r = 0; r < kTileRows; ++r) paired[r] = squares[r] = all(0);
  each_run(job, tile, [&](int64_t first) BOXCAR_INLINE_LAMBDA {
    for (int64_t k = first; k < first + depth; k += kLanes) {
      BOXCAR_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        const V x = load(a[r] + k);
        paired[r] = hn::MulAdd(x, rotated<kPairs>(x), paired[r]);
        squares[r] = hn::MulAdd(x, x, squares[r]);
      }
    }
  });
  BOXCAR_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    const V pairs_alone{_mm512_maskz_mov_ps((1 << kPairs) - 1, paired[r].raw)};
    paired[r].raw = _mm512_mask_add_ps(pairs_alone.raw, 0xFF00, squares[r].raw,
                                       rotated<kLanes / 2>(squares[r]).raw);
  }
  const V both = sum_halves(paired);
  const V inverses = size_of(rotated<4>(both), job.whole_depth());
  const V scales = all(1) / inverses;
  store(inverses, scaled.inverses);
  store(both * scales * scales, scaled.terms);

  V scale[kTileRows];
  BOXCAR_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    scale[r].raw =
        _mm512_maskz_permutexvar_ps(kAll, _mm512_set1_epi32(ScaledRows::place_of(r)), scales.raw);
  }
  const int64_t ahead = job.a_ahead;
  int64_t to = 0;
  each_run(job, tile, [&](int64_t first) BOXCAR_INLINE_LAMBDA {
    for (int64_t k = first; k < first + depth; k += kLanes, to += kTileRows * kLanes) {
      BOXCAR_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        prefetch(a[r], k + ahead);
        store(load(a[r] + k) * scale[r], scaled.values + to + r * kLanes);
      }
    }
  });
}

/// A pair of terms and a single one. In assembly, so that they stay side by side.
HWY_INLINE V add_three(V sum, V a1, V a2, V a3, V b1, V b2, V b3) {
  V first;
  V second;
  asm("vaddps %4, %3, %1; vaddps %6, %5, %2; vfmadd231ps %7, %8, %0; vfmadd231ps %1, %2, %0"
      : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
      : "v"(a1.raw), "v"(b2.raw), "v"(a2.raw), "v"(b1.raw), "v"(a3.raw), "v"(b3.raw));
  return sum;
}

/// The scaled rows times a panel. It is a function apart, so that GCC gives it all the registers.
template <int kVectors>
HWY_NOINLINE void sum_panel(const ScaledRows& rows, const float* b, int64_t depth,
                            WeightsToFetch& shared, V* results) {
  using Tile = Registers<1, kVectors, Whole>;
  constexpr int64_t kRow = kVectors * kLanes;
  const float* extra = b + depth * kRow;
  V sums[kTileRows][kVectors];
  Tile::each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
    sums[r][v] = load(extra + v * kLanes) - all(rows.terms[ScaledRows::place_of(r)]);
  });
  WeightsToFetch weights = shared;
  const float* values = rows.values;
  const auto a = [&](int r, int term)
                     BOXCAR_INLINE_LAMBDA { return all(values[r * kLanes + term]); };
  const auto weight = [&](int row, int v)
                          BOXCAR_INLINE_LAMBDA { return load(b + row * kRow + v * kLanes); };
  do {
    weights.take_turn();
    Tile::each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
      sums[r][v] = hn::MulAdd(a(r, 3 * kPairs), weight(3 * kPairs, v), sums[r][v]);
    });
    unrolled<kPairs>([&](int i) BOXCAR_INLINE_LAMBDA {
      Tile::each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
        sums[r][v] = add_three(sums[r][v], a(r, i), a(r, i + kPairs), a(r, i + 2 * kPairs),
                               weight(3 * i, v), weight(3 * i + 1, v), weight(3 * i + 2, v));
      });
    });
    values += kTileRows * kLanes;
    b += kLanes * kRow;
  } while (b < extra);
  shared = weights;
  Tile::each([&](int r, int v) BOXCAR_INLINE_LAMBDA {
    results[r * kVectors + v] = sums[r][v] * all(rows.inverses[ScaledRows::place_of(r)]);
  });
}

template <int kVectors, class Last>
HWY_NOINLINE void multiply_pairs(const GemmRows& job, int64_t tile, int64_t column, Last last,
                                 const ScaledRows& rows, WeightsToFetch& weights) {
  const int64_t depth = job.whole_depth();
  const float* b = job.b + column * (depth + kPairedExtraRows);
  const Registers<1, kVectors, Last> registers{job, tile, column, last};
  registers.fetch_later_rows();
  V scaled[kTileRows * kVectors];
  sum_panel<kVectors>(rows, b, depth, weights, scaled);

  const float* inverses = b + (depth + 1) * kVectors * kLanes;
  V sums[kTileRows][kVectors];
  registers.template start<true>([&](int r, int v, V start) BOXCAR_INLINE_LAMBDA {
    sums[r][v] = hn::MulAdd(scaled[r * kVectors + v], load(inverses + v * kLanes), start);
  });
  registers.template finish<true>(sums);
}

void multiply(const GemmRows& job) {
  WeightsToFetch weights(job, (job.columns + kWidth - 1) / kWidth);
  ScaledRows rows;
  for (int64_t tile = 0; tile < job.tiles; ++tile) {
    scale_rows(job, tile, rows);
    for (int64_t column = 0; column < job.columns; column += kWidth) {
      with_width<kVectorsInPanel>(
          job.columns - column, [&](auto vectors, auto last) BOXCAR_INLINE_LAMBDA {
            multiply_pairs<vectors()>(job, tile, column, last, rows, weights);
          });
    }
  }
}

/// Scales each column, and puts the rows in the order that they are read. The two extra rows get
/// the negated sums of b1 b2, and what undoes the scales.
void pair_up(float* panel, int64_t depth, int64_t width) {
  for (float* column = panel; column < panel + width; column += kLanes) {
    V squares = all(0);
    for (int64_t k = 0; k < depth; ++k)
      squares = hn::MulAdd(load(column + k * width), load(column + k * width), squares);
    const V inverse = size_of(squares, depth);
    const V scale = all(1) / inverse;
    V term = all(0);
    for (int64_t k = 0; k < depth; k += kLanes) {
      V rows[kLanes];
      for (int i = 0; i < kLanes; ++i) rows[i] = load(column + (k + i) * width) * scale;
      for (int i = 0; i < kPairs; ++i) term = hn::NegMulAdd(rows[i], rows[i + kPairs], term);
      for (int i = 0; i < kLanes; ++i)
        store(rows[i < 3 * kPairs ? i / 3 + i % 3 * kPairs : i], column + (k + i) * width);
    }
    store(term, column + depth * width);
    store(inverse, column + (depth + 1) * width);
  }
}

GemmLoops loops() { return {kLanes, kWidth, multiply, pair_up}; }

#else

[[maybe_unused]] GemmLoops loops() { return {}; }

#endif

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
GemmLoops paired_gemm_loops() { return BOXCAR_FOR_SET(InstructionSet::kAvx512, loops); }
}  // namespace boxcar::simd
#endif
