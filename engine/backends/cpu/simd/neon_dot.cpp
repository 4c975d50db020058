#include "engine/backends/cpu/simd/neon_dot.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#include <sys/auxv.h>

#include <cstring>

// sudot, of the i8mm extension, multiplies signed weights by unsigned codes. The older sdot takes
// both as signed, so a code's top bit is flipped, which takes 128 from it. What that takes from a
// column's sum is what a row of zero codes gets, so one such row is multiplied too, and subtracted.

// This only lets the assembler take both instructions.
#if defined(__clang__)
#define BOXCAR_DOT_TARGET __attribute__((target("dotprod,i8mm")))
#else
#define BOXCAR_DOT_TARGET __attribute__((target("arch=armv8.2-a+dotprod+i8mm")))
#endif
#define BOXCAR_DOT_INLINE BOXCAR_DOT_TARGET __attribute__((always_inline))
#define BOXCAR_UNROLL _Pragma("GCC unroll 8")

namespace boxcar::simd {
namespace {

using Vector = uint32x4_t;
constexpr int64_t kLanes = 4;
constexpr int64_t kPanelWidth = 2 * kLanes;

/// The first `count` words, and zeros.
inline Vector load(const float* from, int64_t count = kLanes) {
  Vector words = {};
  count >= kLanes ? std::memcpy(&words, from, sizeof(words))
                  : std::memcpy(&words, from, count * sizeof(float));
  return words;
}

inline void store(Vector words, float* to, int64_t count) {
  count >= kLanes ? std::memcpy(to, &words, sizeof(words))
                  : std::memcpy(to, &words, count * sizeof(float));
}

/// kVectors vectors of columns, of every tile of a job.
template <bool kFlips, int kVectors>
struct Panel {
  /// Adds the words at kLane of `codes`, times one row of weights.
  template <int kLane, int kRows>
  static BOXCAR_DOT_INLINE void add(const Vector (&codes)[kRows], const float* b,
                                    Vector (&sums)[kRows][kVectors]) {
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector weights = load(b + (kLane * kVectors + v) * kLanes);
      BOXCAR_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if constexpr (kFlips) {
          asm("sdot %0.4s, %1.16b, %2.4b[%3]"
              : "+w"(sums[r][v])
              : "w"(weights), "w"(codes[r]), "i"(kLane));
        } else {
          asm("sudot %0.4s, %1.16b, %2.4b[%3]"
              : "+w"(sums[r][v])
              : "w"(weights), "w"(codes[r]), "i"(kLane));
        }
      }
    }
  }

  /// Adds kWords words of each row, from `k` on. A row after the tile's own is of zero codes.
  template <int kWords, int kRows>
  static BOXCAR_DOT_INLINE void step(const std::array<const float*, kTileRows>& a, int64_t k,
                                     const float*& b, Vector (&sums)[kRows][kVectors]) {
    Vector codes[kRows];
    BOXCAR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      codes[r] = r < kTileRows ? load(a[r] + k, kWords) : Vector{};
      if constexpr (kFlips) codes[r] ^= 0x80808080U;
    }
    add<0>(codes, b, sums);
    if constexpr (kWords == kLanes) {
      add<1>(codes, b, sums);
      add<2>(codes, b, sums);
      add<3>(codes, b, sums);
    }
    b += kWords * kVectors * kLanes;
  }

  /// With a row more than a tile has, it sets `of_zeros`.
  template <int kRows>
  static BOXCAR_DOT_INLINE void multiply_tile(const GemmRows& job, int64_t tile, int64_t column,
                                              Vector (&of_zeros)[kVectors]) {
    const int64_t first = tile * job.c_step + column;
    const int64_t columns = job.columns - column;
    Vector sums[kRows][kVectors];
    BOXCAR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      BOXCAR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = v * kLanes;
        sums[r][v] = r == kTileRows        ? Vector{}
                     : job.accumulate      ? load(job.c[r] + first + at, columns - at)
                     : job.bias != nullptr ? load(job.bias + column + at)
                                           : Vector{};
      }
    }

    const float* b = job.b + column * job.whole_depth();
    for (int64_t line = 0; line < job.lines; ++line) {
      for (int64_t run = 0; run < job.runs; ++run) {
        int64_t k = tile * job.a_step + line * job.line_stride + run * job.run_stride;
        const int64_t end = k + job.depth;
        for (; k + kLanes <= end; k += kLanes) step<kLanes>(job.a, k, b, sums);
        for (; k < end; ++k) step<1>(job.a, k, b, sums);
      }
    }

    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = v * kLanes;
      if constexpr (kRows > kTileRows) of_zeros[v] = sums[kTileRows][v];
      BOXCAR_UNROLL
      for (int r = 0; r < kTileRows; ++r)
        store(sums[r][v] - of_zeros[v], job.c[r] + first + at, columns - at);
    }
  }

  static BOXCAR_DOT_TARGET void multiply(const GemmRows& job, int64_t column) {
    Vector of_zeros[kVectors] = {};
    int64_t tile = 0;
    if constexpr (kFlips) multiply_tile<kTileRows + 1>(job, tile++, column, of_zeros);
    for (; tile < job.tiles; ++tile) multiply_tile<kTileRows>(job, tile, column, of_zeros);
  }
};

template <bool kFlips>
void multiply(const GemmRows& job) {
  for (int64_t column = 0; column < job.columns; column += kPanelWidth) {
    job.columns - column > kLanes ? Panel<kFlips, 2>::multiply(job, column)
                                  : Panel<kFlips, 1>::multiply(job, column);
  }
}

}  // namespace

GemmLoops neon_dot_loops() {
  const bool has_sudot = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  return {kLanes, kPanelWidth, has_sudot ? multiply<false> : multiply<true>};
}

}  // namespace boxcar::simd
#endif
