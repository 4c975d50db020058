#pragma once

#include "engine/backends/host/spread.h"
#include "engine/tensor/tensor.h"
#include "engine/tensor/walk.h"

namespace boxcar::host {

/// A tensor, or a regular part of one.
struct Block {
  explicit Block(const TensorView& view)
      : element{view.type.dtype, {}, Layout::kPlain, view.type.precision},
        data(view.as<std::byte>()),
        shape(view.shape()),
        strides(view.strides()) {}

  /// `extent` places along an axis, `step` apart.
  Block cut(size_t axis, int64_t start, int64_t extent, int64_t step = 1) const;
  /// `view` read as if it had `shape`.
  static Block broadcast(const TensorView& view, const Shape& shape);

  TensorType element;  ///< A scalar.
  std::byte* data;
  Shape shape;
  Shape strides;
};

/// Both have `to`'s shape. They are the same block, or do not overlap.
void copy(const Block& from, const Block& to, Spread spread);

/// The place that `index` means on an axis, or an error.
int64_t checked_index(int64_t index, int64_t extent);

/// Element `at` of an i32 or i64 tensor.
inline int64_t index_at(const TensorView& indices, int64_t at) {
  return indices.type.dtype == DType::kI64 ? indices.as<int64_t>()[at] : indices.as<int32_t>()[at];
}

}  // namespace boxcar::host
