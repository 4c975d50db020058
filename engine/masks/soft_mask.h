#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "engine/masks/mask.h"

namespace boxcar {

/// What a pixel takes of three cells in a row. Two bilinear resizes, one after the other, reach no
/// more.
struct Taps {
  static constexpr int kCount = 3;

  int first = 0;
  std::array<float, kCount> weights{};
};

/// The pixels of a box along one axis of the original image.
struct MaskAxis {
  int first_cell() const { return pixels.front().first; }
  int cells() const { return pixels.back().first + Taps::kCount - first_cell(); }

  int first_pixel = 0;
  std::vector<Taps> pixels;  ///< Their cells never go back.
};

/// A mask before its threshold: a coarse map, and how that is stretched over a box. Every
/// framework's rule comes to this.
struct SoftMask {
  bool has_pixels() const { return !across.pixels.empty() && !down.pixels.empty(); }

  /// Calls `take` with the strips of each column that has any, from left to right. Its time grows
  /// with the box's width and the mask's edge, and not with their area.
  void scan(const std::function<void(std::span<const Strip>)>& take) const;

  MaskAxis across;
  MaskAxis down;
  std::vector<float> cells;  ///< Those that the axes reach, column by column.
  float threshold = 0;       ///< A pixel is inside if it is above this.
};

}  // namespace boxcar
