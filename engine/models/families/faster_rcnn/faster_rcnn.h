#pragma once

#include "engine/models/families/family.h"

// torchvision's Faster, Mask and Keypoint R-CNN.

namespace boxcar::faster_rcnn {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;

}  // namespace boxcar::faster_rcnn
