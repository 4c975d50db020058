#pragma once

#include "engine/models/detections.h"

namespace boxcar {

/// The detections for a copy of their image in which a pixel stands for `reduction` along a side.
Detections reduce_detections(Detections found, int reduction);

}  // namespace boxcar
