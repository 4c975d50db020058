#include "engine/tensor/tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

template <class T>
Tensor filled(TensorType type, std::span<const T> values) {
  require(type.elements() == std::ssize(values), values.size(), " values do not fill ",
          to_string(type));
  Tensor tensor(std::move(type));
  std::copy(values.begin(), values.end(), tensor.as<T>());
  return tensor;
}

}  // namespace

Tensor::Tensor(TensorType type)
    : TensorView{std::move(type)}, buffer_(Buffer::allocate(this->type.bytes())) {
  data = buffer_.data();
}

Tensor Tensor::zeros(Shape shape, DType dtype) {
  Tensor tensor({dtype, std::move(shape)});
  std::memset(tensor.data, 0, tensor.type.bytes());
  return tensor;
}

Tensor Tensor::floats(Shape shape, std::span<const float> values) {
  return filled({DType::kF32, std::move(shape)}, values);
}

Tensor Tensor::ints(Shape shape, std::span<const int32_t> values) {
  return filled({DType::kI32, std::move(shape)}, values);
}

Tensor Tensor::list(const Shape& values) {
  return filled<int64_t>({DType::kI64, {std::ssize(values)}}, values);
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == type.elements(), "cannot reshape ", to_string(type), " to ",
          to_string(shape));
  Tensor tensor = *this;
  tensor.type.shape = std::move(shape);
  return tensor;
}

void copy_elements(const TensorView& from, const TensorView& to) {
  if (from.shape() != to.shape() || from.type.dtype != to.type.dtype) {
    fail(Code::kInvalidArgument, "cannot copy ", to_string(from.type), " to ", to_string(to.type));
  }
  // With one pixel an image, the layouts are the same.
  if (from.type.layout == to.type.layout || from.dim(2) * from.dim(3) == 1) {
    std::copy_n(from.as<std::byte>(), from.type.bytes(), to.as<std::byte>());
    return;
  }
  const auto size = static_cast<int64_t>(size_of(from.type.dtype));
  const auto address = [size](const TensorView& view) {
    return [size, base = view.as<std::byte>(), strides = view.type.strides()](int64_t n, int64_t c,
                                                                              int64_t pixel) {
      return base + (n * strides[0] + c * strides[1] + pixel * strides[3]) * size;
    };
  };
  const auto source = address(from);
  const auto target = address(to);
  for (int64_t n = 0; n < from.dim(0); ++n) {
    for (int64_t c = 0; c < from.dim(1); ++c) {
      for (int64_t pixel = 0; pixel < from.dim(2) * from.dim(3); ++pixel) {
        std::memcpy(target(n, c, pixel), source(n, c, pixel), size);
      }
    }
  }
}

}  // namespace boxcar
