#pragma once

#include "engine/models/families/family.h"

// torchvision's RetinaNet, v1 and v2.

namespace boxcar::retinanet {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;

}  // namespace boxcar::retinanet
