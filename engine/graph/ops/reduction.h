#pragma once

#include "engine/graph/ops/axes.h"

namespace boxcar {

/// x, optional axes -> one value for each position along the other axes.
struct Reduce {
  enum class Kind { kSum, kMean, kProduct, kMin, kMax };

  Kind kind = Kind::kSum;
  bool keep_axes = true;
  bool no_axes_means_all = true;

  /// x's shape, with 1 along each axis that is reduced.
  Shape kept_shape(Inputs inputs) const;

  Traits traits() const {
    const Reads operand = kind == Kind::kMean ? Reads::kFeatures : Reads::kNumbers;
    return Traits("Reduce", {operand, Reads::kShape}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, k -> the k best values along `axis`, best first, and their i64 indices. Of equal values the
/// first wins, and NaN is larger than any number.
struct TopK {
  int64_t axis = -1;
  bool largest = true;
  bool last_wins = false;

  Traits traits() const {
    return Traits("TopK", {Reads::kTable, Reads::kShape}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x, axis -> the running sums along it.
struct CumSum {
  bool exclusive = false;
  bool reverse = false;

  Traits traits() const {
    return Traits("CumSum", {Reads::kTable, Reads::kShape}, Gives::kPlain, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
