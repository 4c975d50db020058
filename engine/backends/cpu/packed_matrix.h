#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/backends/cpu/simd/simd.h"
#include "engine/base/arithmetic.h"

namespace boxcar::cpu {

/// The layout of a product's right side, [depth, columns], in the order that it is read.
///
/// The depth is cut into blocks. Each block is a run of panels, each panel is [block's depth,
/// panel_width] and the last is narrower, padded with zeros to a whole vector. For paired products,
/// a panel has a few more rows.
struct PackedMatrix {
  PackedMatrix(const simd::GemmLoops& loops, int64_t depth, int64_t columns, int64_t block_depth)
      : depth(depth),
        columns(columns),
        block_depth(block_depth),
        panel_width(loops.panel_width),
        padded_columns(round_up(columns, loops.lanes)),
        pair_up(loops.pair_up) {}

  bool is_paired() const { return pair_up != nullptr; }
  int64_t extra_rows() const { return is_paired() ? simd::kPairedExtraRows : 0; }
  int64_t size() const { return (depth + blocks_before(depth) * extra_rows()) * padded_columns; }
  int64_t panels() const { return ceil_div(columns, panel_width); }
  int64_t depth_from(int64_t block_start) const {
    return std::min(block_depth, depth - block_start);
  }

  /// Where the panel at `column` of the block at `block_start` begins.
  int64_t offset(int64_t block_start, int64_t column) const {
    return (block_start + blocks_before(block_start) * extra_rows()) * padded_columns +
           column * (depth_from(block_start) + extra_rows());
  }

  /// Writes one panel of every block, from `element(k, column)`.
  template <class Element>
  void pack_panel(int64_t panel, float* data, const Element& element) const {
    const int64_t first = panel * panel_width;
    const int64_t width = std::min(panel_width, padded_columns - first);
    const int64_t real = std::min(width, columns - first);
    for (int64_t start = 0; start < depth; start += block_depth) {
      float* row = data + offset(start, first);
      for (int64_t k = start; k < start + depth_from(start); ++k, row += width) {
        for (int64_t j = 0; j < real; ++j) row[j] = element(k, first + j);
        std::fill(row + real, row + width, 0.0F);
      }
      if (is_paired()) pair_up(data + offset(start, first), depth_from(start), width);
    }
  }

  /// Writes a matrix of one block from its rows, which lie `stride` apart.
  void pack_rows(const float* rows, int64_t stride, float* data) const {
    for (int64_t first = 0; first < columns; first += panel_width) {
      const int64_t width = std::min(panel_width, padded_columns - first);
      const int64_t real = std::min(width, columns - first);
      for (int64_t k = 0; k < depth; ++k, data += width)
        std::fill(std::copy_n(rows + k * stride + first, real, data), data + width, 0.0F);
    }
  }

  int64_t depth;
  int64_t columns;
  int64_t block_depth;
  int64_t panel_width;
  int64_t padded_columns;
  decltype(simd::GemmLoops::pair_up) pair_up;

 private:
  int64_t blocks_before(int64_t k) const { return is_paired() ? ceil_div(k, block_depth) : 0; }
};

/// Deals out the weights that come next among the tiles of `rows`, each of which fetches its share.
class WeightsAhead {
 public:
  WeightsAhead(const float* weights, int64_t floats, int64_t rows)
      : left_(weights, floats),
        share_(round_up(ceil_div(floats, std::max<int64_t>(rows / simd::kTileRows, 1)),
                        simd::kWidestLanes)) {}

  std::span<const float> take(int64_t tiles = 1) {
    const std::span<const float> taken = left_.first(std::min(share_ * tiles, left_.size()));
    left_ = left_.subspan(taken.size());
    return taken;
  }

 private:
  std::span<const float> left_;
  size_t share_;
};

/// Weight decay leaves denormal weights, which add nothing and slow some processors a hundredfold.
inline float flush_denormal(float weight) {
  return std::abs(weight) < std::numeric_limits<float>::min() ? 0 : weight;
}

}  // namespace boxcar::cpu
