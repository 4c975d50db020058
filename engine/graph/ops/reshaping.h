#pragma once

#include "engine/graph/ops/axes.h"

// Operators that keep the elements in their row-major order.

namespace boxcar {

/// x -> i64 [end - start]: its extents from `start` up to `end`, which are as in a Python slice.
struct ShapeOf {
  int64_t start = 0;
  int64_t end = INT64_MAX;

  Shape extents(const Shape& shape) const;
  Traits traits() const {
    return Traits("Shape", {Reads::kType}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, shape. One extent may be -1, for what is left.
struct Reshape {
  bool allow_zero = false;  ///< Otherwise an extent of 0 means x's own.

  Traits traits() const {
    return Traits("Reshape", {Reads::kFeatures, Reads::kShape}, Gives::kPlain, Reuses::kReshaped,
                  Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x -> a matrix, whose columns are the axes from `axis` on.
struct Flatten {
  int64_t axis = 1;

  Traits traits() const {
    return Traits("Flatten", {Reads::kFeatures}, Gives::kPlain, Reuses::kReshaped, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, optional axes -> x without them, or without all its axes of 1.
struct Squeeze {
  Traits traits() const {
    return Traits("Squeeze", {Reads::kFeatures, Reads::kShape}, Gives::kPlain, Reuses::kReshaped,
                  Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, axes of the result -> x with an extent of 1 at each.
struct Unsqueeze {
  Traits traits() const {
    return Traits("Unsqueeze", {Reads::kFeatures, Reads::kShape}, Gives::kPlain, Reuses::kReshaped,
                  Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
