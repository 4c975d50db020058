#pragma once

#include "engine/models/families/family.h"

// Deformable DETR, and DINO, which has its encoder and its decoder's layers. Both are on a plain
// ResNet or ResNeXt.

namespace boxcar::deformable_detr {

/// transformers' DeformableDetrForObjectDetection.
Family family();
/// detrex's DINO.
Family dino_family();

/// For the config.yaml that detrex writes beside its checkpoints.
ReadConfigFiles read_detrex_config;

}  // namespace boxcar::deformable_detr
