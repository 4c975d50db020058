#pragma once

#include <vector>

#include "engine/base/datum.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// transformers' image processors. Each has defaults, steps and a way to read the model's outputs
/// of its own, which its file does not show.
enum class Processor {
  kDetr,
  kConditionalDetr,
  kDeformableDetr,
  kYolos,   ///< Rounds the sides to whole patches.
  kRtDetr,  ///< 640x640, without normalising or padding.
  kRfDetr,  ///< Resizes floats, without antialiasing.
};

/// The class that a preprocessor_config.json names, or null.
const Datum* find_processor_class(const Datum& config);

/// Which of `accepted` a preprocessor_config.json is for: the first if it names no class. Refuses
/// any other.
Processor require_processor(const Datum& config, const std::vector<Processor>& accepted);

/// Adds what a preprocessor_config.json says to `checkpoint`'s settings, as found. Keys that it
/// lacks take that class's defaults.
void read_preprocessor_config(const Datum& config, Checkpoint& checkpoint,
                              Processor processor = Processor::kDetr);

}  // namespace boxcar
