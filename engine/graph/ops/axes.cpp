#include "engine/graph/ops/axes.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/base/error.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {

size_t axis_in(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "a tensor of rank ", rank, " has no axis ", axis);
  return axis < 0 ? axis + count : axis;
}

std::vector<size_t> axes_in(const Shape& axes, size_t rank) {
  std::vector<size_t> found;
  for (const int64_t axis : axes) {
    require(std::ranges::count(found, axis_in(axis, rank)) == 0, "axis ", axis, " is named twice");
    found.push_back(axis_in(axis, rank));
  }
  return found;
}

std::vector<size_t> axes_or_first(const Shape& axes, size_t count, size_t rank) {
  Shape first(axes.empty() ? count : 0);
  std::iota(first.begin(), first.end(), 0);
  require(axes.empty() || axes.size() == count, "it has ", axes.size(), " axes for ", count,
          " values");
  return axes_in(axes.empty() ? first : axes, rank);
}

void expect_integers(std::string_view role, const TensorType& type) {
  require(type.dtype == DType::kI64 || type.dtype == DType::kI32, "its ", role,
          " should be i64 or i32, not ", to_string(type.dtype));
}

void expect_dtype(std::string_view role, const TensorType& type, DType dtype) {
  require(type.dtype == dtype, "its ", role, " should be ", to_string(dtype), ", not ",
          to_string(type.dtype));
}

Shape integers_of(const TensorView& tensor) {
  const int64_t count = tensor.type.elements();
  if (count == 0) return {};
  expect_integers("list of axes or extents", tensor.type);
  if (tensor.type.dtype == DType::kI64) return {tensor.as<int64_t>(), tensor.as<int64_t>() + count};
  return {tensor.as<int32_t>(), tensor.as<int32_t>() + count};
}

int64_t integer_of(const TensorView& tensor) {
  require(tensor.type.elements() == 1, "expected one integer, got ", tensor.type.elements());
  return integers_of(tensor)[0];
}

double number_of(const TensorView& tensor) {
  require(tensor.type.elements() == 1, "expected one number, got ", tensor.type.elements());
  double number = 0;
  visit_dtype(tensor.type.dtype,
              [&]<class T>(T) { number = static_cast<double>(*tensor.as<T>()); });
  return number;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  auto extent = shape.end() - std::ssize(shorter);
  for (const int64_t own : shorter) {
    if (own != 1 && *extent != 1 && own != *extent) {
      fail(Code::kInvalidArgument, "cannot broadcast ", to_string(a), " with ", to_string(b));
    }
    if (own != 1) *extent = own;
    ++extent;
  }
  return shape;
}

int64_t extent_of(const Shape& shape, size_t first, size_t end) {
  return std::accumulate(shape.data() + first, shape.data() + end, int64_t{1}, std::multiplies{});
}

int64_t add_extents(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "an extent of ", a, " + ", b, " overflows");
  return sum;
}

int64_t multiply_extents(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "an extent of ", a, " * ", b, " overflows");
  return product;
}

}  // namespace boxcar
