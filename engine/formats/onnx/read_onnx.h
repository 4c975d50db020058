#pragma once

#include <memory>

#include "engine/formats/model_folder.h"

namespace boxcar {

/// Whether the file's first bytes are those of an ONNX model.
bool is_onnx_file(const std::filesystem::path& path);

struct OnnxFile;
struct OnnxModel;
std::shared_ptr<OnnxModel> make_onnx_model(const OnnxFile& file);

/// The graph of the folder's file `name`, which is at `path`.
std::shared_ptr<OnnxModel> read_onnx_graph(ModelFolder& folder, const std::string& name,
                                           const std::filesystem::path& path);

}  // namespace boxcar
