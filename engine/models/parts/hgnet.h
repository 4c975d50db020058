#pragma once

#include <string>

#include "engine/models/parts/layers.h"

namespace boxcar {

/// HGNetV2 of any size, under `prefix` and with transformers' names.
Backbone build_hgnet(Layers& nn, const std::string& prefix, ValueId images);

}  // namespace boxcar
