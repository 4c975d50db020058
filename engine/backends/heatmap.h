#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/graph/ops/boxes.h"

// The arithmetic of HeatmapKeypoints, in float32 as PyTorch has it. Every backend takes the same
// steps, so that of two nearly equal pixels they choose the same one.

namespace boxcar {

/// A cell of a map of `height` by `width` cells that is doubled bilinearly. `cell(y, x)` reads it.
template <class Cell>
BOXCAR_ANYWHERE float doubled_cell(const Cell& cell, int height, int width, int y, int x) {
  const auto other = [](int place, int cells) {
    return std::clamp(place / 2 + (place % 2 == 0 ? -1 : 1), 0, cells - 1);
  };
  const auto along = [&](int row) {
    return 0.75F * cell(row, x / 2) + 0.25F * cell(row, other(x, width));
  };
  return 0.75F * along(y / 2) + 0.25F * along(other(y, height));
}

/// One side of a box, to whose pixels a heatmap's cells are resized bicubically.
class BoxSide {
 public:
  using Four = std::array<float, 4>;

  BOXCAR_ANYWHERE BoxSide(float from, float to, int cells)
      : start_(from),
        extent_(to - from > 1 ? std::min(to - from, float{kLongest}) : 1),
        cells_(cells),
        pixels_(static_cast<int>(std::ceil(extent_))),
        scale_(static_cast<float>(cells) / static_cast<float>(pixels_)) {}

  BOXCAR_ANYWHERE int cells() const { return cells_; }
  BOXCAR_ANYWHERE int pixels() const { return pixels_; }

  /// A gap lies between two cells' middles, or before the first or after the last. Gap `g` is
  /// before cell `g`, and all pixels in it are means of the same four cells.
  BOXCAR_ANYWHERE int gap_of(int pixel) const {
    const float place = position(pixel);  // It is above -1.
    return place < 0 ? 0 : static_cast<int>(place) + 1;
  }
  BOXCAR_ANYWHERE int cell(int gap, int tap) const {
    return std::clamp(gap - 2 + tap, 0, cells_ - 1);
  }
  /// The first pixel in that gap or a later one, or pixels().
  BOXCAR_ANYWHERE int first_pixel(int gap) const {
    int pixel = std::min(static_cast<int>(static_cast<float>(gap) / scale_), pixels_);
    while (pixel < pixels_ && gap_of(pixel) < gap) ++pixel;
    while (pixel > 0 && gap_of(pixel - 1) >= gap) --pixel;
    return pixel;
  }

  BOXCAR_ANYWHERE Four weights(int pixel) const {
    constexpr float kA = -0.75F;
    const auto inner = [](float x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
    const auto outer = [](float x) { return ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA; };
    const float t = position(pixel) - static_cast<float>(gap_of(pixel) - 1);
    return {outer(t + 1), inner(t), inner(1 - t), outer((1 - t) + 1)};
  }
  BOXCAR_ANYWHERE static float mean(const Four& weights, const Four& values) {
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2] +
           weights[3] * values[3];
  }

  /// Of a pixel's middle, in the image.
  BOXCAR_ANYWHERE float coordinate(int pixel) const {
    return (static_cast<float>(pixel) + 0.5F) * (extent_ / static_cast<float>(pixels_)) + start_;
  }

 private:
  /// No image is longer, and an int counts the pixels of such a square.
  static constexpr float kLongest = 1 << 15;

  BOXCAR_ANYWHERE float position(int pixel) const {
    return scale_ * (static_cast<float>(pixel) + 0.5F) - 0.5F;
  }

  float start_;
  float extent_;
  int cells_;
  int pixels_;
  float scale_;
};

/// The highest of some pixels, and of equal ones the first.
struct Peak {
  BOXCAR_ANYWHERE void take(const Peak& other) {
    if (other.value > value || (other.value == value && other.pixel < pixel)) *this = other;
  }

  float value = -INFINITY;
  int pixel = 0;  ///< Counted over the box's rows, then columns.
};

/// A doubled heatmap, as it is when resized to a box. A patch is the pixels in one gap of each
/// side.
class ResizedHeatmap {
 public:
  BOXCAR_ANYWHERE ResizedHeatmap(const float* cells, int height, int width, const Box& box)
      : down(box.y1, box.y2, height), across(box.x1, box.x2, width), cells_(cells) {}

  BOXCAR_ANYWHERE Peak at(int y, int x) const {
    const Patch patch = cells_of(down.gap_of(y), across.gap_of(x));
    return {BoxSide::mean(down.weights(y), column(patch, x)), y * across.pixels() + x};
  }
  /// A pixel beside a cell, which is counted over rows, then columns.
  BOXCAR_ANYWHERE Peak beside(int cell) const {
    const auto pixel = [](const BoxSide& side, int place) {
      return std::min(side.first_pixel(place + 1), side.pixels() - 1);
    };
    return at(pixel(down, cell / across.cells()), pixel(across, cell % across.cells()));
  }

  /// No pixel of a patch whose cells lie in this range is higher, since the negative weights of a
  /// pixel add up to no less than -2 * (3 / 16) * (19 / 16).
  BOXCAR_ANYWHERE static float bound(float least, float most) {
    constexpr float kRounding = 1e-5F;
    return most + 0.446F * (most - least) + kRounding * std::abs(most);
  }

  /// Raises `peak` to the highest pixel of a patch. With a good peak to start from, only the few
  /// patches whose bound reaches it are resized at all.
  BOXCAR_ANYWHERE void search(int gap_down, int gap_across, Peak& peak) const {
    const Patch patch = cells_of(gap_down, gap_across);
    if (!(bound(patch) >= peak.value)) return;
    const int top = down.first_pixel(gap_down);
    const int bottom = down.first_pixel(gap_down + 1);
    const int right = across.first_pixel(gap_across + 1);
    constexpr int kColumns = 8;  // So many share the weights of a row.
    for (int left = across.first_pixel(gap_across); left < right; left += kColumns) {
      std::array<BoxSide::Four, kColumns> columns{};
      const int count = std::min(right - left, int{kColumns});
      for (int i = 0; i < count; ++i) columns[i] = column(patch, left + i);
      for (int y = top; y < bottom; ++y) {
        const BoxSide::Four weights = down.weights(y);
        for (int i = 0; i < count; ++i)
          peak.take({BoxSide::mean(weights, columns[i]), y * across.pixels() + left + i});
      }
    }
  }

  BOXCAR_ANYWHERE std::array<float, 3> keypoint(const Peak& peak, float score) const {
    return {across.coordinate(peak.pixel % across.pixels()),
            down.coordinate(peak.pixel / across.pixels()), score};
  }

  BoxSide down;
  BoxSide across;

 private:
  using Patch = std::array<BoxSide::Four, 4>;

  BOXCAR_ANYWHERE Patch cells_of(int gap_down, int gap_across) const {
    Patch patch{};
    for (int i = 0; i < 4; ++i) {
      const int row = down.cell(gap_down, i) * across.cells();
      for (int j = 0; j < 4; ++j) patch[i][j] = cells_[row + across.cell(gap_across, j)];
    }
    return patch;
  }
  /// Each of the patch's rows of cells, at one pixel across.
  BOXCAR_ANYWHERE BoxSide::Four column(const Patch& patch, int x) const {
    const BoxSide::Four weights = across.weights(x);
    return {BoxSide::mean(weights, patch[0]), BoxSide::mean(weights, patch[1]),
            BoxSide::mean(weights, patch[2]), BoxSide::mean(weights, patch[3])};
  }
  BOXCAR_ANYWHERE static float bound(const Patch& patch) {
    float least = patch[0][0];
    float most = least;
    for (const BoxSide::Four& row : patch) {
      least = std::min(least, std::min(std::min(row[0], row[1]), std::min(row[2], row[3])));
      most = std::max(most, std::max(std::max(row[0], row[1]), std::max(row[2], row[3])));
    }
    return bound(least, most);
  }

  const float* cells_;
};

}  // namespace boxcar
