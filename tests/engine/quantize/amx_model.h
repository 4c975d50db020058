#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "engine/backends/cpu/simd/amx_kernel.h"
#include "engine/base/error.h"

namespace boxcar {

/// AMX's instructions in plain loops, after the operations and the exception classes in Intel's
/// manual. It throws where the processor would fault.
class AmxModel {
 public:
  static void configure(const simd::TileConfig& config) {
    require(config.palette <= 1, "#GP: there is no such palette");
    if (config.palette == 0) return release();
    require(config.reserved == decltype(config.reserved){}, "#GP: reserved bytes are set");
    for (size_t t = 0; t < config.rows.size(); ++t) {
      const bool fits = t < kTiles ? config.rows[t] <= kSide && config.row_bytes[t] <= kRowBytes
                                   : config.rows[t] == 0;
      require(fits && (config.rows[t] == 0) == (config.row_bytes[t] == 0),
              "#GP: no tile has that shape");
    }
    state() = {config};
  }
  static void release() { state() = {}; }

  template <int kTile>
  static void load(const void* from, int64_t stride) {
    const Tile tile = tile_to_move(kTile);
    for (int r = std::exchange(state().config.start_row, 0); r < tile.rows; ++r)
      std::memcpy(tile.data[r], static_cast<const char*>(from) + r * stride, tile.row_bytes);
  }
  template <int kTile>
  static void store(void* to, int64_t stride) {
    const Tile tile = tile_to_move(kTile);
    for (int r = std::exchange(state().config.start_row, 0); r < tile.rows; ++r)
      std::memcpy(static_cast<char*>(to) + r * stride, tile.data[r], tile.row_bytes);
  }

  /// The rows are unsigned and the weights signed, and a sum wraps around.
  template <int kC, int kA, int kB>
  static void dot_bytes() {
    each_sum(kC, kA, kB, [](uint32_t& sum, const uint32_t* row, const uint32_t* column, int depth) {
      const auto* a = reinterpret_cast<const uint8_t*>(row);
      const auto* b = reinterpret_cast<const int8_t*>(column);
      for (int k = 0; k < depth; ++k, a += 4, b += kRowBytes)
        sum += a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
    });
  }

  /// The even and the odd products are summed apart, and denormals are zeros.
  template <int kC, int kA, int kB>
  static void dot_bf16() {
    each_sum(kC, kA, kB, [](uint32_t& sum, const uint32_t* row, const uint32_t* column, int depth) {
      float even = 0;
      float odd = 0;
      for (int k = 0; k < depth; ++k, column += kSide) {
        even = flushed(std::fma(number(row[k] << 16), number(*column << 16), even));
        odd = flushed(std::fma(number(row[k] >> 16 << 16), number(*column >> 16 << 16), odd));
      }
      sum = std::bit_cast<uint32_t>(flushed(number(sum) + flushed(even + odd)));
    });
  }

 private:
  static constexpr int kTiles = 8;
  static constexpr int kSide = 16;
  static constexpr int kRowBytes = 64;

  struct State {
    simd::TileConfig config;
    uint32_t tiles[kTiles][kSide][kSide] = {};
  };
  struct Tile {
    int rows;
    int row_bytes;
    uint32_t (*data)[kSide];
  };

  static State& state() {
    thread_local State own;
    return own;
  }
  static Tile tile_at(int index) {
    const simd::TileConfig& config = state().config;
    require(config.palette != 0, "#UD: the tiles are not configured");
    require(index < kTiles && config.rows[index] > 0, "#UD: there is no such tile");
    require(config.row_bytes[index] % 4 == 0, "#UD: a row is not of whole words");
    return {config.rows[index], config.row_bytes[index], state().tiles[index]};
  }
  static Tile tile_to_move(int index) {
    const Tile tile = tile_at(index);
    require(state().config.start_row < tile.rows, "#UD: it starts past the last row");
    return tile;
  }

  template <class Add>
  static void each_sum(int c_index, int a_index, int b_index, const Add& add) {
    require(c_index != a_index && c_index != b_index && a_index != b_index,
            "#UD: a tile is named twice");
    const Tile c = tile_at(c_index);
    const Tile a = tile_at(a_index);
    const Tile b = tile_at(b_index);
    require(c.rows == a.rows && c.row_bytes == b.row_bytes && a.row_bytes / 4 == b.rows,
            "#UD: the shapes do not match");
    for (int m = 0; m < c.rows; ++m) {
      for (int n = 0; n < c.row_bytes / 4; ++n) add(c.data[m][n], a.data[m], &b.data[0][n], b.rows);
    }
    state().config.start_row = 0;
  }

  static float flushed(float x) {
    constexpr float kLeast = std::numeric_limits<float>::min();
    return x > -kLeast && x < kLeast ? std::copysign(0.0F, x) : x;
  }
  static float number(uint32_t bits) { return flushed(std::bit_cast<float>(bits)); }
};

/// The product's own kernel, on the model.
template <simd::Words kWords>
inline constexpr simd::AmxLoops kModelledAmx = simd::AmxKernel<AmxModel, kWords>::loops();

}  // namespace boxcar
