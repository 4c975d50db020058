#pragma once

#include "engine/models/families/family.h"

// RT-DETR, RT-DETRv2 and D-FINE, on ResNet-vd or HGNetV2. The builder knows the weights by
// transformers' names.

namespace boxcar::rt_detr {

/// As transformers saves them.
Family family();
/// As the repositories lyuwenyu/RT-DETR, Peterande/D-FINE and Intellindust-AI-Lab/DEIM save them.
Family authors_family();

BuildNetwork build;
BuildNetwork build_as_authors;
ReadTransformersConfig read_config;

}  // namespace boxcar::rt_detr
