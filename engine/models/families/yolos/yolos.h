#pragma once

#include "engine/models/families/family.h"

// transformers' YolosForObjectDetection.

namespace boxcar::yolos {

Family family();

BuildNetwork build;

}  // namespace boxcar::yolos
