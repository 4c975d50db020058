#pragma once

#include "engine/base/datum.h"
#include "engine/formats/checkpoint.h"

namespace boxcar {

/// Adds what a config.json or a pickled config says to `checkpoint`'s settings, as found. Refuses
/// any model but DETR, and any backbone but a plain ResNet or ResNeXt.
void read_detr_config(const Datum& config, Checkpoint& checkpoint);

}  // namespace boxcar
