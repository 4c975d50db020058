#include "server/tracking/outline.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace boxcar {
namespace {

/// Between these, the squares of lengths and their products fit in a float.
constexpr float kShortest = 1e-3F;
constexpr float kLongest = 1e7F;

bool is_side(float value) { return value >= kShortest && value <= kLongest; }
bool is_place(float value) { return std::abs(value) <= kLongest; }

struct Polygon {
  /// Each of four cuts adds one corner, or with rounding at most doubles them.
  std::array<std::array<float, 2>, 64> corners;
  size_t count = 0;
};

/// The part whose coordinate `axis`, times `sign`, is at most `limit`.
void cut(const Polygon& whole, size_t axis, float sign, float limit, Polygon& part) {
  part.count = 0;
  for (size_t i = 0; i < whole.count; ++i) {
    const auto& from = whole.corners[i];
    const auto& to = whole.corners[i + 1 < whole.count ? i + 1 : 0];
    const float before = limit - sign * from[axis];
    const float after = limit - sign * to[axis];
    if (before >= 0) part.corners[part.count++] = from;
    if ((before >= 0) == (after >= 0)) continue;
    const float share = before / (before - after);
    part.corners[part.count++] = {from[0] + share * (to[0] - from[0]),
                                  from[1] + share * (to[1] - from[1])};
  }
}

/// It works in the axes of `a`, where that is upright and about the origin.
float rotated_intersection(const Outline& a, const Outline& b) {
  const float x = (b.x - a.x) * std::cos(a.angle) + (b.y - a.y) * std::sin(a.angle);
  const float y = (b.y - a.y) * std::cos(a.angle) - (b.x - a.x) * std::sin(a.angle);
  const float cosine = std::cos(b.angle - a.angle);
  const float sine = std::sin(b.angle - a.angle);
  Polygon shared;
  Polygon spare;
  for (const auto& [along, across] : {std::array{-0.5F, -0.5F}, std::array{0.5F, -0.5F},
                                      std::array{0.5F, 0.5F}, std::array{-0.5F, 0.5F}}) {
    shared.corners[shared.count++] = {x + along * b.length * cosine - across * b.breadth * sine,
                                      y + along * b.length * sine + across * b.breadth * cosine};
  }
  cut(shared, 0, 1, a.length / 2, spare);
  cut(spare, 0, -1, a.length / 2, shared);
  cut(shared, 1, 1, a.breadth / 2, spare);
  cut(spare, 1, -1, a.breadth / 2, shared);
  float twice = 0;
  for (size_t i = 0; i < shared.count; ++i) {
    const auto& from = shared.corners[i];
    const auto& to = shared.corners[i + 1 < shared.count ? i + 1 : 0];
    twice += from[0] * to[1] - from[1] * to[0];
  }
  return std::abs(twice) / 2;
}

}  // namespace

std::optional<Outline> Outline::of(const Detections& found, size_t row) {
  const auto& [left, top, right, bottom] = found.boxes[row];
  Outline outline{(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
  if (!is_place(outline.x) || !is_place(outline.y)) return std::nullopt;
  if (!is_side(outline.width) || !is_side(outline.height)) return std::nullopt;
  if (found.rotated_boxes.empty()) return outline;
  const auto& [x, y, length, breadth, angle] = found.rotated_boxes[row];
  if (!is_place(x) || !is_place(y) || !is_place(angle)) return std::nullopt;
  if (!is_side(length) || !is_side(breadth)) return std::nullopt;
  // The upright box may have been cut at the image's edge, so it is worked out again.
  const float cosine = std::abs(std::cos(angle));
  const float sine = std::abs(std::sin(angle));
  return Outline{
      x,       y,    length * cosine + breadth * sine, length * sine + breadth * cosine, length,
      breadth, angle};
}

float overlap_of(const Outline& a, const Outline& b) {
  const float across = (a.width + b.width) / 2 - std::abs(a.x - b.x);
  const float down = (a.height + b.height) / 2 - std::abs(a.y - b.y);
  if (across <= 0 || down <= 0) return 0;
  if (a.length > 0 && b.length > 0) {
    const float first = a.length * a.breadth;
    const float second = b.length * b.breadth;
    const float shared = std::min({rotated_intersection(a, b), first, second});
    return shared / (first + second - shared);
  }
  const float shared = std::min({across, a.width, b.width}) * std::min({down, a.height, b.height});
  return shared / (a.width * a.height + b.width * b.height - shared);
}

float likeness_of(const Outline& a, const Outline& b) {
  Outline moved = b;
  moved.x = a.x;
  moved.y = a.y;
  return overlap_of(a, moved);
}

}  // namespace boxcar
