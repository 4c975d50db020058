#pragma once

#include <array>
#include <span>

#include "engine/models/detections.h"

namespace boxcar {

/// The ground that a box covers, upright or rotated, or a part of that: a convex polygon.
class Footprint {
 public:
  Footprint() = default;
  explicit Footprint(const Corners& box);
  explicit Footprint(const RotatedBox& box);

  /// What is also in `other`.
  Footprint within(const Footprint& other) const;
  double area() const;

  /// The smallest box at this angle that holds all of `parts`.
  static RotatedBox box_around(std::span<const Footprint> parts, float radians);

 private:
  struct Point {
    double x = 0;
    double y = 0;
  };
  /// Each side that cuts a polygon adds at most one corner. This is enough for four boxes.
  static constexpr int kMostCorners = 16;

  void add(Point corner);

  std::array<Point, kMostCorners> corners_;  ///< Clockwise on the screen.
  int count_ = 0;
};

}  // namespace boxcar
