#pragma once

#include <filesystem>

#include "engine/formats/checkpoint.h"
#include "engine/formats/input_file.h"

namespace boxcar {

/// What one weights file holds, read on the current ThreadScope's threads.
Checkpoint read_weights(const InputFile& file);

/// The same, from a file that may be overwritten meanwhile. Errors name the path. A `key` chooses
/// among several models in it: it is a place in a checkpoint, or the start of the weights' names.
Checkpoint read_weights_file(const std::filesystem::path& path, const std::string& key = "");

/// Keeps the weights whose names start with the module `key`, or all if that is empty.
void keep_weights_under(const std::string& key, NamedTensors& weights);

}  // namespace boxcar
