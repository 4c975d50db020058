#pragma once

#include <filesystem>

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"
#include "engine/models/checkpoint/model_yaml.h"

namespace boxcar {

/// A folder's weights and settings. From weakest to strongest, these come from the weights file,
/// the framework's own config files, model.yaml and `overrides`. Small files are read first where
/// they can be, so that a mistake in them costs no download. Reads on the current ThreadScope's
/// threads.
Checkpoint read_model_folder(ModelFolder& folder, const GivenSettings& overrides);

/// The same for a folder on disk.
Checkpoint read_local_folder(const std::filesystem::path& path, const GivenSettings& overrides);

/// The same for a weights file that was named directly. The files beside it count, except those
/// that describe other weights; each of those gets a warning.
Checkpoint read_model_file(const std::filesystem::path& path, const GivenSettings& overrides);

}  // namespace boxcar
