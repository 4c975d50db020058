#pragma once

#include "engine/models/parts/pickled/pickled_layer.h"
#include "engine/models/settings/settings.h"

// A builder makes the stock network from the weights' names and shapes. Whatever else a whole
// pickled model has, such as another activation or padding, would be lost, so these refuse it.
// `found` has the settings that were read from the same model.

namespace boxcar {

/// torchvision's or timm's. `dilated` has a flag for each of layer2 to layer4.
void expect_stock_resnet(const PickledLayer& body, const std::vector<bool>& dilated);
void expect_stock_transformers_resnet(const PickledLayer& body, const Settings& found);
void expect_stock_mobilenet(const PickledLayer& body);

// The parts of that MobileNet, whose blocks count from 1.
void expect_inverted_residual(const PickledLayer& module, int block);
void expect_squeeze_excite(const PickledLayer& gate);

}  // namespace boxcar
