#pragma once

#include <filesystem>

#include "engine/formats/input_file.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// What one weights file holds, read on the current ThreadScope's threads.
Checkpoint read_weights(const InputFile& file);

/// The same, from a file that may be overwritten meanwhile. Errors name the path. The user's
/// settings choose among several models in it, and stand in for attributes that cannot be read.
Checkpoint read_weights_file(const std::filesystem::path& path, const Settings& given = {});

/// A place in a checkpoint, or the start of the weights' names. Empty unless the user has chosen
/// among the sets of weights in a file.
std::string weights_key(const Settings& given);

/// Keeps the weights whose names start with the module `key`, or all if that is empty.
void keep_weights_under(const std::string& key, NamedTensors& weights);

}  // namespace boxcar
