#pragma once

#include "engine/models/families/network.h"
#include "engine/models/parts/rcnn_details.h"

// The heads of MaskRCNN and KeypointRCNN.

namespace boxcar::faster_rcnn {

/// Those that the weights have and the settings leave on.
DetailSpec find_details(Layers& nn, SettingsReader& settings, std::vector<std::string>& warnings);

RcnnHeads detail_heads();

}  // namespace boxcar::faster_rcnn
