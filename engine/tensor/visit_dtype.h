#pragma once

#include <cstdint>

#include "engine/tensor/tensor_type.h"

namespace boxcar {

/// Calls `body` with a zero of the dtype's C++ type. A bool is a byte that is 0 or 1.
template <class Body>
void visit_dtype(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::kF32:
      return body(float{});
    case DType::kF64:
      return body(double{});
    case DType::kI32:
      return body(int32_t{});
    case DType::kI64:
      return body(int64_t{});
    case DType::kU8:
    case DType::kBool:
      return body(uint8_t{});
  }
}

}  // namespace boxcar
