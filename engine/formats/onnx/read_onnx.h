#pragma once

#include "engine/formats/checkpoint.h"
#include "engine/formats/model_folder.h"

namespace boxcar {

/// Whether the file's first bytes are those of an ONNX model.
bool is_onnx_file(const std::filesystem::path& path);

struct OnnxFile;
std::shared_ptr<OnnxModel> make_onnx_model(const OnnxFile& file);

/// The graph of the folder's file `name`, which is at `path`.
std::shared_ptr<OnnxModel> read_onnx_graph(ModelFolder& folder, const std::string& name,
                                           const std::filesystem::path& path);

/// That, with the settings that its metadata and transformers' files in the folder give.
Checkpoint read_onnx(ModelFolder& folder, const std::string& name,
                     const std::filesystem::path& path);

}  // namespace boxcar
