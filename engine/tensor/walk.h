#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <vector>

#include "engine/tensor/tensor.h"

namespace boxcar {

/// Visits the elements of a shape in several tensors at once, each with its own strides. It takes
/// them in the order of the first tensor's memory, in runs that are as long as the strides allow.
struct Walk {
  /// One number for each tensor, in elements.
  using Offsets = std::array<int64_t, 4>;
  struct Axis {
    int64_t extent = 1;
    Offsets strides{};
  };

  Walk(const Shape& shape, std::initializer_list<Shape> strides);

  int64_t elements() const;
  /// From one element of a run to the next.
  const Offsets& steps() const { return axes.back().strides; }

  /// Calls `body(offsets, count)` for the runs that cover the elements from `first` up to `end`.
  template <class Body>
  void each_run(int64_t first, int64_t end, const Body& body) const {
    if (first >= end) return;
    Shape index(axes.size());
    Offsets at{};
    const auto move = [&](size_t axis, int64_t by) {
      index[axis] += by;
      for (size_t i = 0; i < at.size(); ++i) at[i] += by * axes[axis].strides[i];
    };
    int64_t rest = first;
    for (size_t axis = axes.size(); axis-- > 0; rest /= axes[axis].extent) {
      move(axis, rest % axes[axis].extent);
    }
    while (true) {
      const int64_t count = std::min(axes.back().extent - index.back(), end - first);
      body(at, count);
      if ((first += count) == end) return;
      size_t axis = axes.size() - 1;
      do {
        move(axis, -index[axis]);
        --axis;
      } while (index[axis] + 1 == axes[axis].extent);
      move(axis, 1);
    }
  }

  std::vector<Axis> axes;  ///< Outermost first; at least one.
};

/// The strides that read `type` as if it had `shape`, which it broadcasts to.
Shape broadcast_strides(const TensorType& type, const Shape& shape);
Shape broadcast_strides(const TensorView& view, const Shape& shape);

/// Whether two sets of strides put each element of `shape` in the same place.
bool lie_alike(const Shape& shape, const Shape& strides, const Shape& others);

/// The strides that take the elements of a `shape` with `strides` in row-major order, as `wanted`.
/// None if an axis of that would cross a gap.
std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& wanted);

}  // namespace boxcar
