#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "preprocessing/device/image.h"

namespace boxcar {

/// Reduces an image as its stored rows go by. Each pixel is the rounded mean of a square, and the
/// squares are counted from the corner that is the top left when the image is upright.
class OverviewMaker {
 public:
  static constexpr int kLongestSide = 4096;

  /// The side of the squares: the least that brings the image within kLongestSide.
  static int reduction_for(Size size);
  static Size reduced(Size size);
  /// The most that it holds, its result included.
  static size_t bytes_for(Size stored, int orientation);

  OverviewMaker(Size stored, int orientation);

  /// Takes the next rows.
  void add(const Image& band);
  /// Upright. It comes once, after the last row.
  Image finish();

 private:
  void write_means(int rows);

  Size stored_;
  int orientation_;
  int reduction_;
  /// How far the first squares reach outside the image, at the stored left and top.
  int left_overhang_ = 0;
  int top_overhang_ = 0;
  Image means_;
  /// Down each column, over the rows since the last row of means.
  std::vector<uint16_t> sums_;
  int rows_summed_ = 0;
  int rows_added_ = 0;
  int rows_written_ = 0;
};

}  // namespace boxcar
