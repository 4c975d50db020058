#pragma once

#include "engine/models/families/family.h"

// torchvision's FCOS.

namespace boxcar::fcos {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;

}  // namespace boxcar::fcos
