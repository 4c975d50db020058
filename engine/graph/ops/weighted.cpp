#include "engine/graph/ops/weighted.h"

#include "engine/base/error.h"
#include "engine/graph/ops/axes.h"

namespace boxcar {

double layer_multiply_adds(const Types& inputs, const Types& outputs) {
  return for_each_result(outputs, inputs[kWeight].elements() / inputs[kWeight].shape[0]);
}

Types Conv::infer(const Types& inputs) const {
  expect_inputs(inputs, 3, 4);
  expect("input", inputs[kInput], {kAny, kAny, kAny, kAny});
  const Shape& x = inputs[kInput].shape;
  require(groups > 0 && x[1] > 0 && x[1] % groups == 0, x[1], " channels do not make ", groups,
          " groups");
  expect("weight", inputs[kWeight], {kAny, x[1] / groups, kAny, kAny});
  const Shape& w = inputs[kWeight].shape;
  require(w[0] > 0 && w[0] % groups == 0, w[0], " filters do not make ", groups, " groups");
  expect("bias", inputs[kBias], {w[0]});
  const Shape y = {x[0], w[0], window.places(x[2], w[2]), window.places(x[3], w[3])};
  if (inputs.size() > kResidual) {
    expect("residual", inputs[kResidual], resizes_residual ? Shape{y[0], y[1], kAny, kAny} : y);
  }
  return {f32(y)};
}

double ConvTranspose::multiply_adds(const Types& inputs, const Types& /*outputs*/) {
  return for_each_result(inputs, inputs[kWeight].elements() / inputs[kWeight].shape[0]);
}

Types ConvTranspose::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect("input", inputs[kInput], {kAny, kAny, kAny, kAny});
  const Shape& x = inputs[kInput].shape;
  require(groups > 0 && x[1] > 0 && x[1] % groups == 0, x[1], " channels do not make ", groups,
          " groups");
  expect("weight", inputs[kWeight], {x[1], kAny, kAny, kAny});
  const Shape& w = inputs[kWeight].shape;
  require(inputs[kWeight].elements() > 0, "its weight is empty");
  expect("bias", inputs[kBias], {w[1] * groups});
  require(stride > 0 && stride <= kMostStride && padding >= 0 && output_padding >= 0,
          "its window is malformed");
  const auto side = [&](size_t axis) {
    const int64_t extent = multiply_extents(x[axis], stride) - stride + w[axis] -
                           int64_t{2} * padding + output_padding;
    require(x[axis] > 0 && extent > 0, "an extent of ", x[axis], " is too small for a padding of ",
            padding);
    return extent;
  };
  return {f32({x[0], w[1] * groups, side(2), side(3)})};
}

double ExpandedDepthwise::multiply_adds(const Types& inputs, const Types& outputs) {
  const int64_t channels = outputs[0].shape[1];
  const int64_t taps = inputs[kDepthwiseWeight].elements() / channels;
  return static_cast<double>(inputs[kInput].elements() * channels) + for_each_result(outputs, taps);
}

Types ExpandedDepthwise::infer(const Types& inputs) const {
  expect_inputs(inputs, kDepthwiseWeight + 2);
  expect("weight", inputs[kWeight], {depthwise.groups, kAny, 1, 1});
  expect("depthwise weight", inputs[kDepthwiseWeight], {depthwise.groups, 1, kAny, kAny});
  const TensorType wide = Conv{}.infer({inputs[kInput], inputs[kWeight], inputs[kBias]})[0];
  return depthwise.infer({wide, inputs[kDepthwiseWeight], inputs[kDepthwiseWeight + 1]});
}

Types Linear::infer(const Types& inputs) const {
  expect_inputs(inputs, 3, 4);
  expect("weight", inputs[kWeight], {kAny, expect_rows("input", inputs[kInput])});
  Shape y = inputs[kInput].shape;
  y.back() = inputs[kWeight].shape[0];
  require(y.back() > 0, "its weight is empty");
  expect("bias", inputs[kBias], {y.back()});
  if (inputs.size() > kResidual) expect("residual", inputs[kResidual], y);
  return {f32(y)};
}

}  // namespace boxcar
