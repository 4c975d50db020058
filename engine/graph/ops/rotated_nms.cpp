#include "engine/graph/ops/rotated_nms.h"

#include "engine/graph/ops/overlap_limits.h"

namespace boxcar {

Types RotatedNms::infer(const Types& inputs) const {
  expect_own_inputs(inputs, count_own_inputs(*this));
  const Shape given = NmsAcrossClasses().infer({inputs.begin(), inputs.begin() + kTable})[1].shape;
  expect("rotated boxes", inputs[kTable], {given[0], kAny, Gaussian::kBoxNumbers});
  expect_overlaps(inputs, count_own_inputs(*this), given[0]);
  return detection_types(given[0], std::min<int64_t>(given[1], capacity));
}

}  // namespace boxcar
