#pragma once

#include "engine/models/families/family.h"

// transformers' DetrForObjectDetection, on a plain ResNet or ResNeXt.

namespace boxcar::detr {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;
ReadTransformersConfig read_config;

}  // namespace boxcar::detr
