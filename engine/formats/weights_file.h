#pragma once

#include <filesystem>

#include "engine/formats/checkpoint.h"
#include "engine/formats/input_file.h"

namespace boxcar {

/// What one weights file holds, read on the current ThreadScope's threads.
Checkpoint read_weights(const InputFile& file);

/// The same, from a file that may be overwritten meanwhile. Errors name the path.
Checkpoint read_weights_file(const std::filesystem::path& path);

}  // namespace boxcar
