#pragma once

#include <string>

#include "engine/models/parts/resnet.h"

namespace boxcar {

/// ResNet-vd of any depth, under `prefix` and with transformers' names: a stem of three 3x3
/// convolutions, and shortcuts that average before they project. Of `options`, only the two on
/// strides count.
Backbone build_resnet_vd(Layers& nn, const std::string& prefix, ValueId images,
                         const ResNetOptions& options);

}  // namespace boxcar
