#include "engine/graph/ops/rotated_nms.h"

namespace boxcar {

Types RotatedNms::infer(const Types& inputs) const {
  expect_inputs(inputs, kTable + 1);
  const Shape given = NmsAcrossClasses().infer({inputs.begin(), inputs.end() - 1})[1].shape;
  expect("rotated boxes", inputs[kTable], {given[0], kAny, Gaussian::kBoxNumbers});
  return detection_types(given[0], std::min<int64_t>(given[1], capacity));
}

}  // namespace boxcar
