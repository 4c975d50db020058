#pragma once

#include <string>

#include "engine/base/datum.h"
#include "engine/models/checkpoint/checkpoint.h"

// What the configs of transformers' DETR and its relatives on a ResNet have in common.

namespace boxcar {

/// Which of its backbone's outputs a model takes.
enum class DetrMaps { kLast, kAll };

/// A pickled config has its class in place of model_type.
std::string model_type_of(const Datum& config, const std::string& otherwise);

/// Adds the labels, the heads, the activation and the ResNet's form to `checkpoint`'s settings, as
/// found. Refuses any other backbone.
void read_detr_config(const Datum& config, DetrMaps maps, Checkpoint& checkpoint);

}  // namespace boxcar
