#pragma once

#include "engine/base/datum.h"
#include "engine/formats/checkpoint.h"

namespace boxcar {

/// Adds what a preprocessor_config.json says to `checkpoint`'s settings, as found. Keys that it
/// lacks take DetrImageProcessor's defaults.
void read_preprocessor_config(const Datum& config, Checkpoint& checkpoint);

}  // namespace boxcar
