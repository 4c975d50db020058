#include "engine/graph/ops/normalization.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/graph/ops/axes.h"

namespace boxcar {

Types BatchNorm::infer(const Types& inputs) const {
  expect_inputs(inputs, 5);
  expect("input", inputs[0], Shape(std::max(inputs[0].rank(), 2), kAny));
  const Shape channels = {inputs[0].shape[1]};
  expect("weight", inputs[1], channels);
  expect("bias", inputs[2], channels);
  expect("mean", inputs[3], channels);
  expect("variance", inputs[4], channels);
  return {f32(inputs[0].shape)};
}

Types GroupNorm::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  const int64_t channels = inputs[0].shape[1];
  require(groups > 0 && channels % groups == 0, channels, " channels do not make ", groups,
          " groups");
  expect("weight", inputs[1], {channels});
  expect("bias", inputs[2], {channels});
  return {f32(inputs[0].shape)};
}

Types ExpectedValues::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect("logits", inputs[0], {kAny, kAny, kAny, kAny});
  expect("values", inputs[1], {kAny});
  Shape shape = inputs[0].shape;
  const int64_t count = inputs[1].shape[0];
  require(count > 0 && shape[1] % count == 0, shape[1], " channels are not runs of ", count);
  shape[1] /= count;
  return {f32(shape)};
}

Types LayerNorm::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  const Shape channels = {expect_rows("input", inputs[0])};
  expect("weight", inputs[1], channels);
  expect("bias", inputs[2], channels);
  return {f32(inputs[0].shape)};
}

Types Softmax::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect_dtype("input", inputs[0], DType::kF32);
  axis_in(axis, inputs[0].shape.size());
  return {f32(inputs[0].shape)};
}

}  // namespace boxcar
