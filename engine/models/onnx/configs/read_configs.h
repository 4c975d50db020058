#pragma once

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// The folder's ONNX file `name`, which is at `path`, with the settings that its metadata and its
/// exporter's files in the folder give.
Checkpoint read_onnx(ModelFolder& folder, const std::string& name,
                     const std::filesystem::path& path);

}  // namespace boxcar
