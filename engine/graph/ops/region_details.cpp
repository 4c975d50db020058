#include "engine/graph/ops/region_details.h"

#include "engine/base/error.h"

namespace boxcar {

Types DetectedRegions::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect("boxes", inputs[0], {kAny, kAny, 4});
  const Shape& boxes = inputs[0].shape;
  expect("counts", inputs[1], {boxes[0]}, DType::kI32);
  return {f32({boxes[0] * boxes[1], 4}), inputs[1], i32({1})};
}

Types ClassMasks::infer(const Types& inputs) const {
  expect_inputs(inputs, kCounts + 1);
  expect("labels", inputs[kLabels], {kAny, kAny}, DType::kI32);
  const Shape& labels = inputs[kLabels].shape;
  expect("counts", inputs[kCounts], {labels[0]}, DType::kI32);
  expect("input", inputs[kInput], {labels[0] * labels[1], kAny, kAny, kAny});
  const Shape& x = inputs[kInput].shape;
  expect("weight", inputs[kWeight], {kAny, x[1]});
  require(inputs[kWeight].elements() > 0, "its weight is empty");
  expect("bias", inputs[kBias], {inputs[kWeight].shape[0]});
  return {f32({labels[0], labels[1], x[2], x[3]})};
}

Types HeatmapKeypoints::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect("boxes", inputs[1], {kAny, kAny, 4});
  const Shape& boxes = inputs[1].shape;
  expect("counts", inputs[2], {boxes[0]}, DType::kI32);
  expect("heatmaps", inputs[0], {boxes[0] * boxes[1], kAny, kAny, kAny});
  const Shape& maps = inputs[0].shape;
  require(maps[2] > 0 && maps[3] > 0, "its heatmaps have no pixels");
  return {f32({boxes[0], boxes[1], maps[1], 3})};
}

}  // namespace boxcar
