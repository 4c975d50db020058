#pragma once

#include <cstddef>
#include <string_view>

#include "engine/graph/ops/traits.h"

// An operator is a struct of attributes, with its `traits` and a shape rule: `infer` gives its
// outputs' types from its inputs', or fails. Rules ignore layouts, which the backend chooses.

namespace boxcar {

/// In an expected shape, an axis of any extent.
inline constexpr int64_t kAny = -1;

void expect_inputs(const Types& inputs, size_t least, size_t most);
inline void expect_inputs(const Types& inputs, size_t count) {
  expect_inputs(inputs, count, count);
}

/// Fails unless `type` has this shape and dtype. `role` names it in the message.
void expect(std::string_view role, const TensorType& type, const Shape& shape,
            DType dtype = DType::kF32);

/// Fails unless `type` is f32 with at least one axis, and returns the last one's extent.
int64_t expect_rows(std::string_view role, const TensorType& type);

/// So many multiply-adds for each element of the first output.
inline double for_each_result(const Types& outputs, int64_t count) {
  return static_cast<double>(outputs[0].elements()) * static_cast<double>(count);
}

inline TensorType f32(Shape shape) { return {DType::kF32, std::move(shape)}; }
inline TensorType i32(Shape shape) { return {DType::kI32, std::move(shape)}; }

}  // namespace boxcar
