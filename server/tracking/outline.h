#pragma once

#include <optional>

#include "engine/models/detections.h"

namespace boxcar {

/// Where an object is, as the tracker sees it.
struct Outline {
  /// Of one row. Empty if the box has no area, or a number that is no pixel's.
  static std::optional<Outline> of(const Detections& found, size_t row);

  /// The upright box's centre and sides.
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
  /// A rotated box about the same centre: its sides and its radians. The sides are 0 without one.
  float length = 0;
  float breadth = 0;
  float angle = 0;
};

/// Intersection over union, of the rotated boxes if both have one.
float overlap_of(const Outline& a, const Outline& b);

/// What that would be if they had one centre.
float likeness_of(const Outline& a, const Outline& b);

}  // namespace boxcar
