#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/base/anywhere.h"

// Box arithmetic as torchvision does it, in float32. It defines the detection operators.

namespace boxcar {

struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  BOXCAR_ANYWHERE float width() const { return x2 - x1; }
  BOXCAR_ANYWHERE float height() const { return y2 - y1; }
  BOXCAR_ANYWHERE float area() const { return width() * height(); }
  BOXCAR_ANYWHERE bool at_least(float side) const { return width() >= side && height() >= side; }
};

BOXCAR_ANYWHERE inline float intersection_over_union(const Box& a, const Box& b) {
  const float width = std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1));
  const float height = std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  const float shared = width * height;
  return shared / (a.area() + b.area() - shared);
}

/// From a centre and an extent, or from two corners in either order.
BOXCAR_ANYWHERE inline Box corners_of(const float* box, bool centred) {
  if (centred) {
    return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  }
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

/// The anchors of one level: the same few boxes at each cell of its map.
struct AnchorGrid {
  /// Counted over rows, columns, then the boxes of a cell.
  BOXCAR_ANYWHERE Box operator[](int index) const {
    const int cell = index / per_cell;
    const int top = cell / columns * down;
    const int left = cell % columns * across;
    const auto y = static_cast<float>(top);
    const auto x = static_cast<float>(left);
    const Box& box = at_origin[index % per_cell];
    return {box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y};
  }

  const Box* at_origin = nullptr;
  int per_cell = 1;
  int columns = 1;
  int down = 0;  ///< Pixels from cell to cell.
  int across = 0;
};

/// Moves and scales an anchor by four deltas (dx, dy, dw, dh), and clips it to the image.
struct BoxCoder {
  /// log(1000 / 16): no side grows more than that.
  static constexpr float kLargestLogScale = 4.135166556742356F;

  std::array<float, 4> weights = {1, 1, 1, 1};
  /// As in FCOS: the deltas reach from the anchor's centre to the four sides, in anchors. Only
  /// BestAnchors takes such a coder.
  bool to_sides = false;

  BOXCAR_ANYWHERE Box decode(const Box& anchor, const std::array<float, 4>& deltas, float height,
                             float width) const {
    const auto axis = [&](float start, float extent, size_t i, float limit) {
      if (to_sides) {
        const float middle = start + 0.5F * extent;
        return std::array{std::clamp(middle - deltas[i] * extent, 0.0F, limit),
                          std::clamp(middle + deltas[i + 2] * extent, 0.0F, limit)};
      }
      const float centre = deltas[i] / weights[i] * extent + (start + 0.5F * extent);
      const float log_scale = std::min(deltas[i + 2] / weights[i + 2], float{kLargestLogScale});
      const float half = 0.5F * (std::exp(log_scale) * extent);
      return std::array{std::clamp(centre - half, 0.0F, limit),
                        std::clamp(centre + half, 0.0F, limit)};
    };
    const auto x = axis(anchor.x1, anchor.width(), 0, width);
    const auto y = axis(anchor.y1, anchor.height(), 1, height);
    return {x[0], y[0], x[1], y[1]};
  }
};

/// Where a region's bins lie along one axis of its level.
struct RoiBins {
  float start;
  float extent;
  int samples;

  BOXCAR_ANYWHERE float position(int bin, int sample) const {
    return start + static_cast<float>(bin) * extent +
           (static_cast<float>(sample) + 0.5F) * extent / static_cast<float>(samples);
  }
};

/// RoiAlign's attributes, which that describes, with the exponents of its first and last scales.
struct RoiRule {
  int size;
  int sampling_ratio;
  bool aligned;
  float canonical_scale;
  int canonical_level;
  float level_epsilon;
  float finest;
  float coarsest;

  BOXCAR_ANYWHERE RoiBins bins(float from, float to, float scale) const {
    const float shift = aligned ? 0.5F : 0;
    const float start = from * scale - shift;
    float span = (to * scale - shift) - start;
    if (!aligned) span = std::max(span, 1.0F);
    const float extent = span / static_cast<float>(size);
    return {start, extent,
            sampling_ratio > 0 ? sampling_ratio : static_cast<int>(std::ceil(extent))};
  }

  BOXCAR_ANYWHERE int level_of(const Box& box) const {
    const float level =
        std::floor(static_cast<float>(canonical_level) +
                   std::log2(std::sqrt(box.area()) / canonical_scale) + level_epsilon);
    return level > finest ? static_cast<int>(std::min(level, coarsest) - finest) : 0;
  }
};

}  // namespace boxcar
