#pragma once

#include <span>

#include "engine/graph/ops/shape_rule.h"
#include "engine/tensor/tensor.h"

// For the operators that take axes, extents or positions as inputs.
//
// Where an input's elements decide the shape of an output, the operator reads it as Reads::kShape,
// and its rule gets that input whole. An optional input that is left out is an empty tensor.

namespace boxcar {

/// An operator's inputs on the host. Only those that its shapes come from need have data.
using Inputs = std::span<const TensorView>;

inline constexpr size_t kMostAxes = 32;

/// From 0 up to `rank`; a negative `axis` counts from the last.
size_t axis_in(int64_t axis, size_t rank);
/// Likewise for each of a list, in which none may repeat.
std::vector<size_t> axes_in(const Shape& axes, size_t rank);
/// An empty list means the first `count`.
std::vector<size_t> axes_or_first(const Shape& axes, size_t count, size_t rank);

void expect_integers(std::string_view role, const TensorType& type);
void expect_dtype(std::string_view role, const TensorType& type, DType dtype);

/// The elements of an i32 or i64 tensor.
Shape integers_of(const TensorView& tensor);
/// The only element of a tensor.
int64_t integer_of(const TensorView& tensor);
double number_of(const TensorView& tensor);

/// As in NumPy.
Shape broadcast(const Shape& a, const Shape& b);

/// The product of the extents from `first` up to `end`.
int64_t extent_of(const Shape& shape, size_t first, size_t end);

/// `a` + `b` and `a` * `b` for extents, which fail where they would overflow.
int64_t add_extents(int64_t a, int64_t b);
int64_t multiply_extents(int64_t a, int64_t b);

}  // namespace boxcar
