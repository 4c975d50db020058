#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace boxcar {

enum class DType { kF32, kI32, kI64, kU8, kBool, kF64 };

size_t size_of(DType dtype);
const char* to_string(DType dtype);

/// Axes in ONNX's order (N, C, H, W for images), whatever the layout.
using Shape = std::vector<int64_t>;

/// Fails on a negative axis, or a count so large that its bytes would overflow.
int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);

/// How elements lie in memory.
enum class Layout {
  kPlain,         ///< Row-major.
  kChannelsLast,  ///< Rank 4 only: N, H, W, C.
};

/// How a backend stores an f32 tensor's elements; outside one they are always whole. With kInt8
/// they are codes on a grid, which the graph has.
enum class Precision { kF32, kF16, kBF16, kInt8 };

const char* to_string(Precision precision);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;
  Layout layout = Layout::kPlain;
  Precision precision = Precision::kF32;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return element_count(shape); }
  size_t element_bytes() const {
    return precision == Precision::kF32 ? size_of(dtype) : precision == Precision::kInt8 ? 1 : 2;
  }
  size_t bytes() const { return static_cast<size_t>(elements()) * element_bytes(); }
  /// The distance in elements between neighbours along each axis.
  Shape strides() const;

  auto operator<=>(const TensorType&) const = default;  // NOLINT(modernize-use-nullptr)
};

std::string to_string(const TensorType& type);

}  // namespace boxcar
