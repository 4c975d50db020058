#pragma once

#include "engine/models/families/family.h"

// transformers' ConditionalDetrForObjectDetection, on a plain ResNet or ResNeXt.

namespace boxcar::conditional_detr {

Family family();

BuildNetwork build;

}  // namespace boxcar::conditional_detr
