#pragma once

#include "engine/models/parts/layers.h"

namespace boxcar::rf_detr {

/// Joins the backbone's maps, which have one size, into a map for each of the decoder's levels.
/// `epsilon` is that of the norms after the convolutions.
ValueIds project(Layers& nn, const ValueIds& maps, float epsilon);

}  // namespace boxcar::rf_detr
