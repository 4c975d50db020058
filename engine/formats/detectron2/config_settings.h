#pragma once

#include "engine/formats/checkpoint.h"
#include "engine/formats/model_folder.h"

namespace boxcar {

/// If the checkpoint's weights are detectron2's and the folder has a config.yaml, records that
/// file's settings as found, and refuses by name what it asks for that Boxcar does not do. A value
/// that is `given` is not read, so a setting can stand in for one that cannot be.
void read_detectron2_config(ModelFolder& folder, const Settings& given, Checkpoint& checkpoint);

}  // namespace boxcar
