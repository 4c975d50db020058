#pragma once

#include <span>

#include "engine/graph/ops/rotated_nms.h"
#include "engine/graph/ops/select_boxes.h"
#include "engine/tensor/tensor.h"

// BatchedNms, SelectBoxes and RotatedNms may have one more input after their own: `overlaps` [N].
// It has each image's NMS threshold, or a negative number where the operator's own holds.

namespace boxcar {

inline size_t count_own_inputs(const BatchedNms& /*op*/) { return 4; }
inline size_t count_own_inputs(const RotatedNms& /*op*/) { return RotatedNms::kTable + 1; }
inline size_t count_own_inputs(const SelectBoxes& op) {
  using enum SelectBoxes::Scoring;
  return SelectBoxes::kExtra + (op.scoring == kObjectness || op.scoring == kLabelled ? 1 : 0);
}

/// Fails unless there are `own` inputs, or those and `overlaps`.
void expect_own_inputs(const Types& inputs, size_t own);
void expect_overlaps(const Types& inputs, size_t own, int64_t images);

/// Each image's NMS threshold, wherever the operands are.
struct OverlapLimits {
  template <class Operator>
  static OverlapLimits of(const Operator& op, std::span<const TensorView> inputs) {
    const bool is_given = inputs.size() > count_own_inputs(op);
    return {is_given ? inputs.back().as<float>() : nullptr,
            std::optional<float>(op.nms_threshold).value_or(1)};
  }

  BOXCAR_ANYWHERE float operator()(int64_t image) const {
    return given != nullptr && given[image] >= 0 ? given[image] : own;
  }

  const float* given;
  float own;
};

}  // namespace boxcar
