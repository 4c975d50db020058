#pragma once

#include "engine/graph/ops/axes.h"

// Operators that keep the elements in their row-major order.

namespace boxcar {

/// x -> i64 [end - start]: its extents from `start` up to `end`, which are as in a Python slice.
struct ShapeOf {
  static constexpr const char* kName = "Shape";
  int64_t start = 0;
  int64_t end = INT64_MAX;

  Shape extents(const Shape& shape) const;
  Types infer(const Types& inputs) const;
};

/// x, shape. One extent may be -1, for what is left.
struct Reshape {
  static constexpr const char* kName = "Reshape";
  bool allow_zero = false;  ///< Otherwise an extent of 0 means x's own.

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

/// x -> a matrix, whose columns are the axes from `axis` on.
struct Flatten {
  static constexpr const char* kName = "Flatten";
  int64_t axis = 1;

  Types infer(const Types& inputs) const;
};

/// x, optional axes -> x without them, or without all its axes of 1.
struct Squeeze {
  static constexpr const char* kName = "Squeeze";

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

/// x, axes of the result -> x with an extent of 1 at each.
struct Unsqueeze {
  static constexpr const char* kName = "Unsqueeze";

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
