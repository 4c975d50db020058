#pragma once

#include "engine/formats/checkpoint.h"
#include "engine/formats/pytorch/torch_file.h"

namespace boxcar {

/// Adds the settings of a whole pickled Faster R-CNN or DETR to `checkpoint`, as found. Refuses a
/// model that was altered in a way which no setting describes, and one with an attribute that
/// cannot be read, unless that attribute's setting is `given`.
void read_model_settings(const Pickled& detector, TorchFile& file, const Settings& given,
                         Checkpoint& checkpoint);

}  // namespace boxcar
