#pragma once

#include "engine/models/families/family.h"

// torchvision's SSD on VGG16, and its SSDlite on MobileNetV3.

namespace boxcar::ssd {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;

/// SSDlite takes its first map from the middle of this block of MobileNet, and splits it there.
inline constexpr int kSplitBlock = 13;
/// Of VGG's extra blocks, those from 1 up to this one halve the map. The later ones pad nothing.
inline constexpr int kLastHalvingBlock = 2;

}  // namespace boxcar::ssd
