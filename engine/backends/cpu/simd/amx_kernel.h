#pragma once

#include <algorithm>

#include "engine/backends/cpu/simd/amx.h"
#include "engine/base/arithmetic.h"

// The product, written over the instructions that it takes, so that tests can run it on a model of
// them. `Tiles` has these, with tiles as template arguments and strides in bytes:
//
//   configure(const TileConfig&)   ldtilecfg
//   release()                      tilerelease
//   load<t>(from, stride)          tileloadd
//   store<t>(to, stride)           tilestored
//   dot_bytes<c, a, b>()           tdpbusd
//   dot_bf16<c, a, b>()            tdpbf16ps

namespace boxcar::simd {

/// As ldtilecfg reads it.
struct alignas(64) TileConfig {
  uint8_t palette = 0;
  uint8_t start_row = 0;
  std::array<uint8_t, 14> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};
static_assert(sizeof(TileConfig) == 64);

template <class Tiles, Words kWords>
class AmxKernel {
 public:
  static constexpr AmxLoops loops() { return {kWords, configure, multiply, Tiles::release}; }

 private:
  // Tiles 0 to 3 are the sums of two tiles of rows with two of weights.
  static constexpr int kRows = 4;
  static constexpr int kWeights = 6;
  static constexpr int kTiles = 8;
  static constexpr int64_t kWordBytes = sizeof(float);

  /// Every tile is as large as can be, so any three go together.
  static void configure() {
    TileConfig config{.palette = 1};
    std::fill_n(config.row_bytes.begin(), kTiles, kAmxSide * kWordBytes);
    std::fill_n(config.rows.begin(), kTiles, kAmxSide);
    Tiles::configure(config);
  }

  template <int kDown, int kAcross>
  struct Sum {
    static constexpr int kTile = 2 * kDown + kAcross;

    static float* place(const AmxProduct& job, int64_t column) {
      return job.c + kDown * kAmxSide * job.c_stride + column + kAcross * kAmxSide;
    }
    static void start(const AmxProduct& job, int64_t column) {
      if (job.starts == nullptr) {
        Tiles::template load<kTile>(place(job, column), job.c_stride * kWordBytes);
      } else {
        Tiles::template load<kTile>(job.starts + column + kAcross * kAmxSide, 0);
      }
    }
    /// An operand is loaded just before its first use, so that loads and multiplies overlap.
    static void add(const float* a, int64_t a_stride, const float* b, int64_t b_stride) {
      if constexpr (kAcross == 0) {
        Tiles::template load<kRows + kDown>(a + kDown * kAmxSide * a_stride, a_stride * kWordBytes);
      }
      if constexpr (kDown == 0) {
        Tiles::template load<kWeights + kAcross>(b + kAcross * kAmxSide, b_stride * kWordBytes);
      }
      if constexpr (kWords == Words::kBytes) {
        Tiles::template dot_bytes<kTile, kRows + kDown, kWeights + kAcross>();
      } else {
        Tiles::template dot_bf16<kTile, kRows + kDown, kWeights + kAcross>();
      }
    }
    static void finish(const AmxProduct& job, int64_t column) {
      Tiles::template store<kTile>(place(job, column), job.c_stride * kWordBytes);
    }
  };

  /// Spreads the weights that are to be fetched over the steps of a product.
  struct Fetcher {
    void take_turn() {
      const int64_t end = std::min<int64_t>(done + share, std::ssize(weights));
      for (; done < end; done += kWidestLanes) __builtin_prefetch(&weights[done], 0, 2);
    }
    std::span<const float> weights;
    int64_t share;
    int64_t done = 0;
  };

  template <class... Sums>
  static void multiply_into(const AmxProduct& job, int64_t column, Fetcher& fetcher) {
    const int64_t panel = column - column % kAmxPanelWidth;
    const int64_t width = std::min(kAmxPanelWidth, round_up(job.columns, kAmxSide) - panel);
    const float* b = job.b + panel * job.depth + (column - panel);
    (Sums::start(job, column), ...);
    for (int64_t k = 0; k < job.depth; k += kAmxSide) {
      (Sums::add(job.a + k, job.a_stride, b + k * width, width), ...);
      fetcher.take_turn();
    }
    (Sums::finish(job, column), ...);
  }

  static void multiply(const AmxProduct& shared) {
    const AmxProduct job = shared;  // A copy, which the stores cannot alias.
    const int64_t steps = ceil_div(job.columns, 2 * kAmxSide) * (job.depth / kAmxSide);
    Fetcher fetcher{job.b_ahead, ceil_div(std::ssize(job.b_ahead), steps)};
    const bool tall = job.rows > kAmxSide;
    for (int64_t column = 0; column < job.columns; column += 2 * kAmxSide) {
      const bool wide = job.columns - column > kAmxSide;
      if (tall && wide) {
        multiply_into<Sum<0, 0>, Sum<0, 1>, Sum<1, 0>, Sum<1, 1>>(job, column, fetcher);
      } else if (tall) {
        multiply_into<Sum<0, 0>, Sum<1, 0>>(job, column, fetcher);
      } else if (wide) {
        multiply_into<Sum<0, 0>, Sum<0, 1>>(job, column, fetcher);
      } else {
        multiply_into<Sum<0, 0>>(job, column, fetcher);
      }
    }
  }
};

}  // namespace boxcar::simd
