#pragma once

#include "engine/graph/ops/axes.h"

// Operators that copy blocks of elements, of any dtype.

namespace boxcar {

struct Transpose {
  static constexpr const char* kName = "Transpose";
  Shape permutation;  ///< Empty reverses the axes.

  /// For each axis of the result, the input's.
  std::vector<size_t> sources(size_t rank) const;
  Types infer(const Types& inputs) const;
};

/// x, starts, ends, optional axes, optional steps.
struct Slice {
  static constexpr const char* kName = "Slice";

  struct Cut {
    int64_t start = 0;
    int64_t step = 1;
    int64_t extent = 0;
  };
  /// One for each axis of x.
  static std::vector<Cut> cuts(Inputs inputs);

  static bool shapes_from(size_t input) { return input > 0; }
  Types infer(Inputs inputs) const;
};

struct Concat {
  static constexpr const char* kName = "Concat";
  int64_t axis = 0;

  Types infer(const Types& inputs) const;
};

/// x, optional extents -> `parts` tensors. Without extents they are equal, but for a shorter last.
struct Split {
  static constexpr const char* kName = "Split";
  int64_t axis = 0;
  int64_t parts = 1;

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

/// x, shape -> x broadcast with that shape.
struct Expand {
  static constexpr const char* kName = "Expand";

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

/// x, how often to repeat each axis.
struct Tile {
  static constexpr const char* kName = "Tile";

  static bool shapes_from(size_t input) { return input == 1; }
  Types infer(Inputs inputs) const;
};

/// x, pads (all that go before, then all that go after), optional value, optional axes. A negative
/// pad crops.
struct Pad {
  static constexpr const char* kName = "Pad";
  enum class Mode { kConstant, kReflect, kEdge, kWrap };
  Mode mode = Mode::kConstant;

  struct Margins {
    Shape before;
    Shape after;
  };
  /// For each axis of x.
  static Margins margins(Inputs inputs);

  static bool shapes_from(size_t input) { return input == 1 || input == 3; }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
