#pragma once

#include "engine/graph/ops/axes.h"

// Operators that read or write at positions that are data. A negative index counts from the end,
// and one that is out of range is an error.

namespace boxcar {

/// x, indices -> x with `axis` replaced by the indices' axes.
struct Gather {
  int64_t axis = 0;

  Traits traits() const {
    return Traits("Gather", {Reads::kPlainFeatures, Reads::kNumbers}, Gives::kPlain, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, indices of x's rank -> one element of x for each, as torch.gather.
struct GatherElements {
  int64_t axis = 0;

  Traits traits() const {
    return Traits("GatherElements", {Reads::kFeatures, Reads::kNumbers}, Gives::kPlain,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, indices [..., K] -> the part of x at each K indices, which follow `batch_axes` shared ones.
struct GatherNd {
  int64_t batch_axes = 0;

  Traits traits() const {
    return Traits("GatherND", {Reads::kPlainFeatures, Reads::kNumbers}, Gives::kPlain,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// How a scattered value meets the one in its place.
enum class Scatter { kReplace, kAdd, kMul, kMin, kMax };

/// x, indices, updates -> x, written where GatherElements would read. The indices may be any that
/// broadcast to the updates.
struct ScatterElements {
  int64_t axis = 0;
  Scatter how = Scatter::kReplace;

  Traits traits() const {
    return Traits("ScatterElements", {Reads::kFeatures}, Gives::kLikeLargest, Reuses::kInPlace,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, indices, updates -> x, written where GatherNd would read.
struct ScatterNd {
  Scatter how = Scatter::kReplace;

  Traits traits() const {
    return Traits("ScatterND", {Reads::kPlainFeatures}, Gives::kPlain, Reuses::kInPlace, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// A bool x -> i64 [rank, count]: where it is true.
struct NonZero {
  Traits traits() const {
    return Traits("NonZero", {Reads::kShape}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
