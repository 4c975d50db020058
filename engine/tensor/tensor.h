#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "engine/tensor/buffer.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

/// Typed memory that someone else owns.
struct TensorView {
  TensorType type;
  void* data = nullptr;
  /// Empty unless it is a part of a larger tensor, with gaps between its elements.
  Shape part_strides;

  const Shape& shape() const { return type.shape; }
  Shape strides() const { return part_strides.empty() ? type.strides() : part_strides; }
  /// A negative axis counts from the last.
  int64_t dim(int axis) const { return type.shape[axis < 0 ? axis + type.rank() : axis]; }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  template <class T>
  std::span<T> values() const {
    return {as<T>(), static_cast<size_t>(type.elements())};
  }
};

/// A tensor in host memory. Copies share their elements.
class Tensor : public TensorView {
 public:
  Tensor() = default;
  /// Uninitialised.
  explicit Tensor(TensorType type);

  static Tensor zeros(Shape shape, DType dtype = DType::kF32);
  static Tensor floats(Shape shape, std::span<const float> values);
  static Tensor ints(Shape shape, std::span<const int32_t> values);
  /// An i64 of rank 1, as operators take axes and extents.
  static Tensor list(const Shape& values);

  bool defined() const { return data != nullptr; }
  const Buffer& buffer() const { return buffer_; }
  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  Buffer buffer_;
};

/// Copies between host tensors of one shape and dtype, whose layouts may differ.
void copy_elements(const TensorView& from, const TensorView& to);

/// A state dict.
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace boxcar
