#pragma once

#include "engine/formats/onnx/onnx_file.h"

namespace boxcar {

/// The newest opset whose operators the importer is tested on.
inline constexpr int64_t kNewestOpset = 25;

/// Turns ONNX's operators into ours. Whatever is not supported is named in one error.
OnnxModel import_onnx(const OnnxFile& file);

}  // namespace boxcar
