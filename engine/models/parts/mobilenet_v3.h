#pragma once

#include <string>

#include "engine/models/parts/layers.h"

namespace boxcar {

/// The `features` of torchvision's mobilenet_v3_large, under `prefix`. Its stages are the ones
/// that torchvision's `returned_layers` count: the stem, each block that halves the size, and the
/// last convolution. `expansions` gets the map that each block's depthwise layer reads.
Backbone build_mobilenet_v3(Layers& nn, const std::string& prefix, ValueId images,
                            ValueIds* expansions = nullptr);

}  // namespace boxcar
