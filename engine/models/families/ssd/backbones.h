#pragma once

#include "engine/models/parts/layers.h"

namespace boxcar::ssd {

// Each gives the maps that the heads read, finest first.
ValueIds build_vgg_maps(Layers& nn, ValueId images);
ValueIds build_mobilenet_maps(Layers& nn, ValueId images);

/// SSDlite's Conv2dNormActivation, which ends in a ReLU6.
ValueId conv_relu6(Layers& nn, const std::string& name, ValueId x, int stride = 1);

}  // namespace boxcar::ssd
