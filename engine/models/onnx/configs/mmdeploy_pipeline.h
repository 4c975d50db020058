#pragma once

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// Adds what the folder's pipeline.json says, if it has one, or fails and names the step.
void read_mmdeploy_pipeline(ModelFolder& folder, Checkpoint& checkpoint);

}  // namespace boxcar
