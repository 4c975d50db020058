#include "engine/tensor/tensor_type.h"

#include "engine/base/error.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {

size_t size_of(DType dtype) {
  size_t size = 0;
  visit_dtype(dtype, [&](auto zero) { size = sizeof(zero); });
  return size;
}

const char* to_string(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return "f32";
    case DType::kI32:
      return "i32";
    case DType::kI64:
      return "i64";
    case DType::kU8:
      return "u8";
    case DType::kBool:
      return "bool";
    case DType::kF64:
      return "f64";
  }
  return "?";
}

const char* to_string(Precision precision) {
  if (precision == Precision::kInt8) return "int8";
  return precision == Precision::kF32 ? "f32" : precision == Precision::kF16 ? "f16" : "bf16";
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    // The other extents of an empty tensor still make its strides.
    empty = empty || extent == 0;
    if (extent == 0) continue;
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      fail(Code::kInvalidArgument, "no tensor can have the shape ", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) { return cat('[', join(shape), ']'); }

Shape TensorType::strides() const {
  if (layout == Layout::kChannelsLast) {
    return {shape[1] * shape[2] * shape[3], 1, shape[3] * shape[1], shape[1]};
  }
  Shape strides(shape.size(), 1);
  for (int axis = rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(const TensorType& type) {
  return cat(type.dtype == DType::kF32 ? to_string(type.precision) : to_string(type.dtype),
             to_string(type.shape), type.layout == Layout::kChannelsLast ? " channels-last" : "");
}

}  // namespace boxcar
