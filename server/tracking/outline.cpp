#include "server/tracking/outline.h"

#include <algorithm>
#include <cmath>

#include "engine/models/footprint.h"

namespace boxcar {
namespace {

/// Between these, the squares of lengths and their products fit in a float.
constexpr float kShortest = 1e-3F;
constexpr float kLongest = 1e7F;

bool is_side(float value) { return value >= kShortest && value <= kLongest; }
bool is_place(float value) { return std::abs(value) <= kLongest; }

Footprint footprint_of(const Outline& box) {
  return Footprint(RotatedBox{box.x, box.y, box.length, box.breadth, box.angle});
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
  const Corners around = upright_around({0, 0, length, breadth, angle});
  return Outline{x, y, 2 * around[2], 2 * around[3], length, breadth, angle};
}

float overlap_of(const Outline& a, const Outline& b) {
  const float across = (a.width + b.width) / 2 - std::abs(a.x - b.x);
  const float down = (a.height + b.height) / 2 - std::abs(a.y - b.y);
  if (across <= 0 || down <= 0) return 0;
  if (a.length > 0 && b.length > 0) {
    const float first = a.length * a.breadth;
    const float second = b.length * b.breadth;
    const auto within = static_cast<float>(footprint_of(a).within(footprint_of(b)).area());
    const float shared = std::min({within, first, second});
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
