#include "engine/graph/ops/elementwise.h"

#include <array>

#include "engine/base/error.h"

namespace boxcar {
namespace {

TensorType broadcast(const Types& inputs) {
  expect_inputs(inputs, 2);
  Shape shape(std::max(inputs[0].rank(), inputs[1].rank()), 1);
  for (const TensorType& input : inputs) {
    expect("input", input, input.shape);
    auto extent = shape.end() - input.rank();
    for (const int64_t own : input.shape) {
      if (own != 1 && *extent != 1 && own != *extent) {
        fail(Code::kInvalidArgument, "cannot broadcast ", to_string(inputs[0].shape), " with ",
             to_string(inputs[1].shape));
      }
      if (own != 1) *extent = own;
      ++extent;
    }
  }
  return f32(shape);
}

}  // namespace

const char* to_string(Activation activation) {
  constexpr std::array kNames = {"Identity", "Relu", "HardSigmoid", "HardSwish",
                                 "Sigmoid",  "Silu", "Gelu"};
  return kNames[static_cast<size_t>(activation)];
}

Types Activate::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect("input", inputs[0], inputs[0].shape);
  return {f32(inputs[0].shape)};
}

Types Add::infer(const Types& inputs) const {
  const TensorType sum = broadcast(inputs);
  if (same_shape) expect("second input", inputs[1], inputs[0].shape);
  return {sum};
}

Types Mul::infer(const Types& inputs) const { return {broadcast(inputs)}; }

}  // namespace boxcar
