#pragma once

#include <algorithm>
#include <array>
#include <cmath>

// Box arithmetic as torchvision does it, in float32. It defines the detection operators.

namespace boxcar {

struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  float width() const { return x2 - x1; }
  float height() const { return y2 - y1; }
  float area() const { return width() * height(); }
  bool at_least(float side) const { return width() >= side && height() >= side; }
};

inline float intersection_over_union(const Box& a, const Box& b) {
  const float width = std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1));
  const float height = std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  const float shared = width * height;
  return shared / (a.area() + b.area() - shared);
}

/// Moves and scales an anchor by four deltas (dx, dy, dw, dh), and clips it to the image.
struct BoxCoder {
  /// log(1000 / 16): no side grows more than that.
  static constexpr float kLargestLogScale = 4.135166556742356F;

  std::array<float, 4> weights = {1, 1, 1, 1};

  Box decode(const Box& anchor, const std::array<float, 4>& deltas, float height,
             float width) const {
    const auto axis = [&](float start, float extent, size_t i, float limit) {
      const float centre = deltas[i] / weights[i] * extent + (start + 0.5F * extent);
      const float log_scale = std::min(deltas[i + 2] / weights[i + 2], kLargestLogScale);
      const float half = 0.5F * (std::exp(log_scale) * extent);
      return std::array{std::clamp(centre - half, 0.0F, limit),
                        std::clamp(centre + half, 0.0F, limit)};
    };
    const auto x = axis(anchor.x1, anchor.width(), 0, width);
    const auto y = axis(anchor.y1, anchor.height(), 1, height);
    return {x[0], y[0], x[1], y[1]};
  }
};

}  // namespace boxcar
