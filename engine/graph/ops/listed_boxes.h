#pragma once

#include "engine/graph/ops/axes.h"
#include "engine/graph/ops/detection.h"

// ONNX's own two operators on boxes, whose lists are as long as their shapes say.

namespace boxcar {

/// x [N, C, H, W], boxes [R, 4], each box's image i64 [R] -> [R, C, size, size].
struct IndexedRoiAlign {
  static constexpr float kMostCells = 1 << 15;  ///< From the origin to a box's corner.

  RoiAlign pool;  ///< With one level.

  /// Fails on a box that names no image, or that would take samples without end.
  void check_boxes(Inputs inputs) const;
  Traits traits() const {
    return Traits("IndexedRoiAlign", {Reads::kMap, Reads::kTable}, Gives::kMap, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// boxes [N, B, 4], scores [N, C, B], the most to keep of a class, the IoU threshold, an optional
/// score threshold -> i64 [capacity, 3] of image, class and box, and i64 [1], the rows in use.
struct NonMaxSuppression {
  bool centred = false;  ///< A box is its centre and extent, not two corners.

  Traits traits() const {
    return Traits("NonMaxSuppression", {Reads::kTable, Reads::kTable, Reads::kShape, Reads::kTable},
                  Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
