#pragma once

#include "engine/graph/ops/axes.h"

// Operators that read or write at positions that are data. A negative index counts from the end,
// and one that is out of range is an error.

namespace boxcar {

/// x, indices -> x with `axis` replaced by the indices' axes.
struct Gather {
  static constexpr const char* kName = "Gather";
  int64_t axis = 0;

  Types infer(const Types& inputs) const;
};

/// x, indices of x's rank -> one element of x for each, as torch.gather.
struct GatherElements {
  static constexpr const char* kName = "GatherElements";
  int64_t axis = 0;

  Types infer(const Types& inputs) const;
};

/// x, indices [..., K] -> the part of x at each K indices, which follow `batch_axes` shared ones.
struct GatherNd {
  static constexpr const char* kName = "GatherND";
  int64_t batch_axes = 0;

  Types infer(const Types& inputs) const;
};

/// How a scattered value meets the one in its place.
enum class Scatter { kReplace, kAdd, kMul, kMin, kMax };

/// x, indices, updates -> x, written where GatherElements would read. The indices may be any that
/// broadcast to the updates.
struct ScatterElements {
  static constexpr const char* kName = "ScatterElements";
  int64_t axis = 0;
  Scatter how = Scatter::kReplace;

  Types infer(const Types& inputs) const;
};

/// x, indices, updates -> x, written where GatherNd would read.
struct ScatterNd {
  static constexpr const char* kName = "ScatterND";
  Scatter how = Scatter::kReplace;

  Types infer(const Types& inputs) const;
};

/// A bool x -> i64 [rank, count]: where it is true.
struct NonZero {
  static constexpr const char* kName = "NonZero";

  static bool shapes_from(size_t /*input*/) { return true; }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
