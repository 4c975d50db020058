#include "engine/graph/ops/elementwise.h"

#include <array>

#include "engine/graph/ops/arithmetic.h"

namespace boxcar {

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
  Types sum = Binary{}.infer(inputs);
  if (same_shape) expect("second input", inputs[1], inputs[0].shape);
  return sum;
}

Types Mul::infer(const Types& inputs) const { return Binary{}.infer(inputs); }

}  // namespace boxcar
