#include "engine/models/footprint.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace boxcar {

Footprint::Footprint(const Corners& box) {
  const auto [left, top, right, bottom] = box;
  if (!(left < right && top < bottom)) return;
  for (const Point corner : {Point{left, top}, {right, top}, {right, bottom}, {left, bottom}})
    add(corner);
}

Footprint::Footprint(const RotatedBox& box) {
  const auto [x, y, width, height, angle] = box;
  *this = Footprint(Corners{-width / 2, -height / 2, width / 2, height / 2});
  const double cos = std::cos(angle);
  const double sin = std::sin(angle);
  for (Point& at : std::span(corners_.data(), count_))
    at = {x + at.x * cos - at.y * sin, y + at.x * sin + at.y * cos};
}

void Footprint::add(Point corner) {
  if (count_ < kMostCorners) corners_[count_++] = corner;
}

Footprint Footprint::within(const Footprint& other) const {
  if (other.count_ < 3) return {};
  Footprint left = *this;
  for (int side = 0; side < other.count_; ++side) {
    const Point from = other.corners_[side];
    const Point to = other.corners_[(side + 1) % other.count_];
    const auto depth = [&](Point at) {
      return (to.x - from.x) * (at.y - from.y) - (to.y - from.y) * (at.x - from.x);
    };
    Footprint kept;
    for (int i = 0; i < left.count_; ++i) {
      const Point here = left.corners_[i];
      const Point next = left.corners_[(i + 1) % left.count_];
      const double here_depth = depth(here);
      const double next_depth = depth(next);
      if (here_depth >= 0) kept.add(here);
      if (here_depth * next_depth < 0) {
        const double share = here_depth / (here_depth - next_depth);
        kept.add({std::lerp(here.x, next.x, share), std::lerp(here.y, next.y, share)});
      }
    }
    left = kept;
  }
  return left;
}

double Footprint::area() const {
  double twice = 0;
  const Point first = corners_[0];
  for (int i = 2; i < count_; ++i) {
    twice += (corners_[i - 1].x - first.x) * (corners_[i].y - first.y) -
             (corners_[i - 1].y - first.y) * (corners_[i].x - first.x);
  }
  return twice / 2;
}

RotatedBox Footprint::box_around(std::span<const Footprint> parts, float radians) {
  const double cos = std::cos(radians);
  const double sin = std::sin(radians);
  constexpr double kFar = std::numeric_limits<double>::infinity();
  Point least{kFar, kFar};
  Point most{-kFar, -kFar};
  for (const Footprint& part : parts) {
    for (const Point at : std::span(part.corners_.data(), part.count_)) {
      const Point turned{at.x * cos + at.y * sin, at.y * cos - at.x * sin};
      least = {std::min(least.x, turned.x), std::min(least.y, turned.y)};
      most = {std::max(most.x, turned.x), std::max(most.y, turned.y)};
    }
  }
  const Point middle{(least.x + most.x) / 2, (least.y + most.y) / 2};
  return {static_cast<float>(middle.x * cos - middle.y * sin),
          static_cast<float>(middle.x * sin + middle.y * cos), static_cast<float>(most.x - least.x),
          static_cast<float>(most.y - least.y), radians};
}

}  // namespace boxcar
