#pragma once

#include <string>
#include <string_view>

#include "engine/tensor/tensor.h"

namespace boxcar {

/// The array in a NumPy .npy file, in either order, with one of our dtypes.
Tensor parse_npy(std::string_view file);

/// A plain tensor as such a file.
std::string to_npy(const Tensor& tensor);

}  // namespace boxcar
