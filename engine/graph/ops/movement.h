#pragma once

#include "engine/graph/ops/axes.h"

// Operators that copy blocks of elements, of any dtype.

namespace boxcar {

struct Transpose {
  Shape permutation;  ///< Empty reverses the axes.

  /// For each axis of the result, the input's.
  std::vector<size_t> sources(size_t rank) const;
  Traits traits() const {
    return Traits("Transpose", {Reads::kFeatures}, Gives::kTransposed, Reuses::kTransposed,
                  Gaps::kYes, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, starts, ends, optional axes, optional steps.
struct Slice {
  struct Cut {
    int64_t start = 0;
    int64_t step = 1;
    int64_t extent = 0;
  };
  /// One for each axis of x.
  static std::vector<Cut> cuts(Inputs inputs);

  Traits traits() const {
    return Traits("Slice", {Reads::kFeatures, Reads::kShape}, Gives::kLikeLargest, Reuses::kNever,
                  Gaps::kYes, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

struct Concat {
  int64_t axis = 0;

  Traits traits() const {
    return Traits("Concat", {Reads::kFeatures}, Gives::kLikeLargest, Reuses::kNever, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, optional extents -> `parts` tensors. Without extents they are equal, but for a shorter last.
struct Split {
  int64_t axis = 0;
  int64_t parts = 1;

  Traits traits() const {
    return Traits("Split", {Reads::kFeatures, Reads::kShape}, Gives::kLikeLargest, Reuses::kNever,
                  Gaps::kYes, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, shape -> x broadcast with that shape.
struct Expand {
  Traits traits() const {
    return Traits("Expand", {Reads::kFeatures, Reads::kShape}, Gives::kLikeLargest,
                  Reuses::kSameType, Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, how often to repeat each axis.
struct Tile {
  Traits traits() const {
    return Traits("Tile", {Reads::kFeatures, Reads::kShape}, Gives::kLikeLargest, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, pads (all that go before, then all that go after), optional value, optional axes. A negative
/// pad crops.
struct Pad {
  enum class Mode { kConstant, kReflect, kEdge, kWrap };
  Mode mode = Mode::kConstant;

  struct Margins {
    Shape before;
    Shape after;
  };
  /// For each axis of x.
  static Margins margins(Inputs inputs);

  Traits traits() const {
    return Traits("Pad", {Reads::kFeatures, Reads::kShape, Reads::kNumbers, Reads::kShape},
                  Gives::kLikeLargest, Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
