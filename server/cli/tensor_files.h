#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "engine/tensor/tensor.h"

namespace boxcar {

/// Writes each to `folder`/NAME.npy, and prints a line with that file, its dtype and its shape.
/// Writes none if one would replace a file that is not Boxcar's own.
void write_tensors(const std::filesystem::path& folder,
                   const std::vector<std::pair<std::string, Tensor>>& tensors);

}  // namespace boxcar
