#pragma once

#include "engine/base/datum.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// The class that a preprocessor_config.json names, or null.
const Datum* find_processor_class(const Datum& config);

/// Refuses the preprocessor_config.json of any class but DETR's. Another has defaults, steps and a
/// way to read the model's outputs of its own, which the file does not show.
void require_detr_processor(const Datum& config);

/// Adds what a preprocessor_config.json says to `checkpoint`'s settings, as found. Keys that it
/// lacks take DetrImageProcessor's defaults.
void read_preprocessor_config(const Datum& config, Checkpoint& checkpoint);

}  // namespace boxcar
