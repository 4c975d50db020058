#include "engine/graph/ops/arithmetic.h"

#include <array>
#include <cmath>

#include "engine/base/error.h"

namespace boxcar {

const char* Unary::name() const {
  constexpr std::array kNames = {"Abs",       "Ceil",     "Cos",  "Erf",        "Exp",   "Floor",
                                 "LeakyRelu", "Log",      "Neg",  "Reciprocal", "Round", "Sign",
                                 "Sin",       "Softplus", "Sqrt", "Tanh"};
  return kNames[static_cast<size_t>(kind)];
}

const char* Binary::name() const {
  constexpr std::array kNames = {"Add", "Sub",  "Mul", "Div", "Pow",
                                 "Mod", "Fmod", "Min", "Max", "PRelu"};
  return kNames[static_cast<size_t>(kind)];
}

const char* Compare::name() const {
  constexpr std::array kNames = {"Equal", "NotEqual", "Greater", "GreaterOrEqual"};
  return kNames[static_cast<size_t>(kind)];
}

Types Unary::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  return {{inputs[0].dtype, inputs[0].shape}};
}

Types Binary::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect_dtype("second input", inputs[1], inputs[0].dtype);
  return {{inputs[0].dtype, broadcast(inputs[0].shape, inputs[1].shape)}};
}

Types Compare::infer(const Types& inputs) const {
  return {{DType::kBool, Binary{}.infer(inputs)[0].shape}};
}

Types Where::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect_dtype("condition", inputs[0], DType::kBool);
  const TensorType either = Binary{}.infer({inputs[1], inputs[2]})[0];
  return {{either.dtype, broadcast(inputs[0].shape, either.shape)}};
}

Types Cast::infer(const Types& inputs) const {
  expect_inputs(inputs, 1, 2);
  return {{inputs.size() > 1 ? inputs[1].dtype : to, inputs[0].shape}};
}

Types Range::infer(Inputs inputs) const {
  for (const TensorView& input : inputs) expect_dtype("input", input.type, inputs[0].type.dtype);
  const double count = (number_of(inputs[1]) - number_of(inputs[0])) / number_of(inputs[2]);
  require(std::abs(count) < 1e15, "the range has no end");
  return {{inputs[0].type.dtype, {static_cast<int64_t>(std::max(std::ceil(count), 0.0))}}};
}

}  // namespace boxcar
