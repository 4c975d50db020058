#pragma once

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// What Ultralytics and the YOLOv5 line write into their exports: labels, size and stride.
void read_onnx_metadata(Checkpoint& checkpoint);

/// What config.json and preprocessor_config.json say, if transformers wrote them.
void read_transformers_files(ModelFolder& folder, Checkpoint& checkpoint);

}  // namespace boxcar
