#pragma once

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// The settings in PaddleDetection's infer_cfg.yml, if the folder has one. A step that Boxcar
/// cannot follow is an error.
void read_paddle_config(ModelFolder& folder, Checkpoint& checkpoint);

}  // namespace boxcar
