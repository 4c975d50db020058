#pragma once

#include "engine/models/families/family.h"

// RF-DETR's detectors, from the rfdetr package or from transformers. The weights have the
// package's names, which transformers also saves.

namespace boxcar::rf_detr {

inline constexpr const char* kEncoder = "backbone.0.encoder.encoder.";

Family family();

BuildNetwork build;
ReadBesideWeights read_training_record;
ReadTransformersConfig read_config;

}  // namespace boxcar::rf_detr
