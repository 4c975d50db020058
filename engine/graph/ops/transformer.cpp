#include "engine/graph/ops/transformer.h"

#include "engine/base/error.h"

namespace boxcar {

double Attention::multiply_adds(const Types& inputs, const Types& outputs) {
  return for_each_result(outputs, 2 * inputs[1].shape[1]);
}

Types Attention::infer(const Types& inputs) const {
  expect_inputs(inputs, 3, 4);
  expect("keys", inputs[1], {kAny, kAny, kAny});
  const Shape& keys = inputs[1].shape;
  const bool shared = inputs[0].rank() == 3 && inputs[0].shape[0] == 1;
  expect("queries", inputs[0], {shared ? 1 : keys[0], kAny, keys[2]});
  expect("values", inputs[2], keys);
  if (inputs.size() > 3) expect("counts", inputs[3], {keys[0]}, DType::kI32);
  require(heads > 0 && keys[2] % heads == 0, keys[2], " channels do not make ", heads, " heads");
  return {f32({keys[0], inputs[0].shape[1], keys[2]})};
}

Types ImageTokens::infer(const Types& inputs) const {
  expect_inputs(inputs, inputs.size() > 3 ? 5 : 3);
  expect("features", inputs[0], {kAny, kAny, kAny, kAny});
  const Shape& x = inputs[0].shape;
  expect("images", inputs[1], {x[0], kAny, kAny, kAny});
  expect("sizes", inputs[2], {x[0], 2}, DType::kI32);
  require(x[1] % 4 == 0, "positions need a multiple of 4 channels, not ", x[1]);
  for (size_t table = 3; table < inputs.size(); ++table) {
    expect("position embedding", inputs[table], {kAny, x[1] / 2});
    const int64_t cells = x[table - 1];
    require(cells <= inputs[table].shape[0], "the model learned ", inputs[table].shape[0],
            " positions a side, and this size needs ", cells, "; lower max_size");
  }
  const TensorType sequence = f32({x[0], x[2] * x[3], x[1]});
  return {sequence, sequence, i32({x[0]})};
}

}  // namespace boxcar
