#pragma once

#include "engine/models/families/family.h"

// detectron2's GeneralizedRCNN, with a ResNet FPN, an RPN and StandardROIHeads.

namespace boxcar::detectron2 {

Family family();

BuildNetwork build;
ReadConfigFiles read_config_files;

}  // namespace boxcar::detectron2
