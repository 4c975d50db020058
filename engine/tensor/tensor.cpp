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

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == type.elements(), "cannot reshape ", to_string(type), " to ",
          to_string(shape));
  Tensor tensor = *this;
  tensor.type.shape = std::move(shape);
  return tensor;
}

}  // namespace boxcar
