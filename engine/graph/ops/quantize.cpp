#include "engine/graph/ops/quantize.h"

#include "engine/base/error.h"
#include "engine/graph/ops/axes.h"

namespace boxcar {

int64_t Grid::stride_in(const TensorType& type) const {
  return per_channel() ? type.strides()[axis_in(axis, type.shape.size())] : 1;
}

Types Quantize::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect_dtype("input", inputs[0], DType::kF32);
  const Shape& shape = inputs[0].shape;
  require(
      !grid->per_channel() || shape[axis_in(grid->axis, shape.size())] == std::ssize(grid->scales),
      "it has ", grid->scales.size(), " scales for axis ", grid->axis, " of ", to_string(shape));
  return {f32(shape)};
}

}  // namespace boxcar
