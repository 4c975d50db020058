#include "engine/graph/ops/spatial.h"

#include "engine/base/error.h"

namespace boxcar {

int64_t Window::places(int64_t extent, int64_t kernel) const {
  require(stride > 0 && dilation > 0 && pad >= 0 && kernel > 0, "its window is malformed");
  const int64_t reach = (kernel - 1) * dilation + 1;
  require(extent > 0 && extent + 2 * pad >= reach, "an extent of ", extent,
          " is too small for a window of ", reach);
  return (extent + 2 * pad - reach) / stride + 1;
}

Types MaxPool::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  const Shape& x = inputs[0].shape;
  return {f32({x[0], x[1], window.places(x[2], kernel), window.places(x[3], kernel)})};
}

Types GlobalAveragePool::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  require(inputs[0].shape[2] > 0 && inputs[0].shape[3] > 0, "its input has no pixels");
  return {f32({inputs[0].shape[0], inputs[0].shape[1], 1, 1})};
}

Types ResizeNearest::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  for (const TensorType& input : inputs) expect("input", input, {kAny, kAny, kAny, kAny});
  return {f32({inputs[0].shape[0], inputs[0].shape[1], inputs[1].shape[2], inputs[1].shape[3]})};
}

}  // namespace boxcar
