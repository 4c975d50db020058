#pragma once

#include <algorithm>

#include "engine/backends/host/numbers.h"
#include "engine/base/arithmetic.h"
#include "engine/graph/ops/sampling.h"

// Where the sampling operators read along one axis.

namespace boxcar::host {

/// The taps of a window that lie from `least` up to `end`.
struct Taps {
  BOXCAR_ANYWHERE Taps(const Pool::Axis& axis, int64_t place, int64_t least, int64_t end) {
    start = place * axis.stride - axis.before;
    const int64_t skipped = ceil_div(std::max<int64_t>(least - start, 0), axis.dilation);
    const int64_t fitting = ceil_div(std::max<int64_t>(end - start, 0), axis.dilation);
    count = std::max<int64_t>(std::min(axis.kernel, fitting) - skipped, 0);
    start += skipped * axis.dilation;
  }

  int64_t start;
  int64_t count;
};

/// From a grid's coordinate to one in pixels.
BOXCAR_ANYWHERE inline float grid_position(const GridSample& op, float coordinate, int64_t cells) {
  const auto extent = static_cast<float>(cells);
  float x =
      op.align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  if (op.outside == GridSample::Outside::kReflection) {
    const float edge = op.align_corners ? 0 : -0.5F;
    const float span = extent - 1 - 2 * edge;
    const float within = span > 0 ? std::fmod(std::abs(x - edge), 2 * span) : 0;
    x = edge + std::min(within, 2 * span - within);
  }
  const float beyond = op.outside == GridSample::Outside::kZeros ? 2 : 0;
  x = std::clamp(std::isnan(x) ? -beyond : x, -beyond, extent - 1 + beyond);
  return op.nearest ? std::nearbyint(x) : x;
}

/// One axis of an Interpolate, from `from` cells to `to`. In float32, as ONNX Runtime has it.
class ResizedAxis {
 public:
  ResizedAxis(const Interpolate& op, int64_t from, int64_t to, float scale)
      : mode_(op.mode),
        coordinates_(op.coordinates),
        rounding_(op.rounding),
        cubic_coefficient_(op.cubic_coefficient),
        exclude_outside_(op.exclude_outside),
        from_(from),
        to_(to),
        scale_(scale),
        shrink_(op.antialias ? std::min(scale, 1.0F) : 1) {}

  /// Calls `body(cell, weight)` for each cell that a place of the result is a mean of. The weights
  /// are yet to be divided by their sum.
  template <class Body>
  BOXCAR_ANYWHERE void each_tap(int64_t place, const Body& body) const {
    const auto inside = [&](int64_t cell) { return std::clamp<int64_t>(cell, 0, from_ - 1); };
    if (from_ == to_ && scale_ == 1) return body(place, 1.0F);
    const float x = position(static_cast<float>(place));
    if (mode_ == Mode::kNearest) return body(inside(convert<int64_t>(rounded(x))), 1.0F);
    const float radius = mode_ == Mode::kCubic ? 2 : 1;
    const auto reach = convert<int64_t>(std::ceil(radius / shrink_));
    const auto below = convert<int64_t>(std::floor(x));
    for (int64_t cell = below - reach + 1; cell <= below + reach; ++cell) {
      const float weight = weight_at(std::abs(static_cast<float>(cell) - x) * shrink_);
      if (weight != 0 && !(exclude_outside_ && cell != inside(cell))) body(inside(cell), weight);
    }
  }

 private:
  using Mode = Interpolate::Mode;
  using Coordinates = Interpolate::Coordinates;
  using Rounding = Interpolate::Rounding;

  BOXCAR_ANYWHERE float position(float place) const {
    const auto from = static_cast<float>(from_);
    const auto to = static_cast<float>(to_);
    const float centred = (place + 0.5F) / scale_ - 0.5F;
    switch (coordinates_) {
      case Coordinates::kHalfPixel:
        break;
      case Coordinates::kHalfPixelSymmetric:
        return centred + from / 2 * (1 - to / (scale_ * from));
      case Coordinates::kPytorchHalfPixel:
        return to > 1 ? centred : 0;
      case Coordinates::kAlignCorners:
        return to > 1 ? place * (from - 1) / (to - 1) : 0;
      case Coordinates::kAsymmetric:
        return place / scale_;
      case Coordinates::kHalfPixelForNearest:
        return (place + 0.5F) / scale_;
    }
    return centred;
  }

  BOXCAR_ANYWHERE float rounded(float x) const {
    if (rounding_ == Rounding::kHalfDown) return std::ceil(x - 0.5F);
    if (rounding_ == Rounding::kCeil) return std::ceil(x);
    return std::floor(rounding_ == Rounding::kHalfUp ? x + 0.5F : x);
  }

  BOXCAR_ANYWHERE float weight_at(float distance) const {
    if (mode_ == Mode::kLinear) return std::max(1 - distance, 0.0F);
    const float a = cubic_coefficient_;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
  }

  Mode mode_;
  Coordinates coordinates_;
  Rounding rounding_;
  float cubic_coefficient_;
  bool exclude_outside_;
  int64_t from_;
  int64_t to_;
  float scale_;
  float shrink_;
};

}  // namespace boxcar::host
