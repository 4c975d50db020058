#pragma once

#include <cstdint>
#include <string>

#include "engine/formats/pytorch/pickled.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

/// Whether it is a NumPy array, readable or not.
bool is_array(const Pickled& object);

/// An array as its pickle describes it. Its shape is not yet checked against its data.
struct PickledArray {
  const Pickled* dtype = nullptr;
  const Pickled* data = nullptr;  ///< For bytes_of().
  Shape shape;
  Shape strides;  ///< In elements.
  bool is_row_major = true;
};

PickledArray describe_array(const Pickled& array);

/// Such as "f4". Fails if it is big-endian.
std::string dtype_code(const Pickled& dtype);

/// Python's bytes, in any protocol, and their number.
std::string bytes_of(const Pickled& data);
uint64_t byte_count(const Pickled& data);

}  // namespace boxcar
