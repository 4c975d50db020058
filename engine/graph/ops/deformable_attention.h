#pragma once

#include <vector>

#include "engine/graph/ops/axes.h"

namespace boxcar {

/// Multi-scale deformable attention: each head of each query is a weighted sum of that head's
/// values at a few places on each level.
///
/// values [N, S, heads * width] with the levels' cells end to end, the levels' heights and widths
/// i64 [L, 2], places [N, Q, heads, P, 2] as x and y from 0 to 1, weights [N, Q, heads, P]
/// -> [N, Q, heads * width]. P is the sum of `points`, and has the first level's points first.
///
/// A place is read bilinearly, with zeros outside the level, as grid_sample does without
/// align_corners. One that is NaN or infinite is outside.
struct DeformableAttention {
  enum Input : size_t { kValues, kLevels, kPlaces, kWeights };

  std::vector<int> points;  ///< For each level.
  /// A place is instead the one cell at trunc(x * width + 0.5) and trunc(y * height + 0.5), each
  /// kept within the level, as in RT-DETRv2 and D-FINE. NaN is the first cell.
  bool discrete = false;

  Traits traits() const {
    return Traits("DeformableAttention", {Reads::kFeatures, Reads::kShape, Reads::kTable},
                  Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
