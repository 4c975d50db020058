#pragma once

#include "engine/models/parts/pickled/pickled_layer.h"
#include "engine/models/settings/settings.h"

// Each refuses a part of a whole pickled torchvision detector that differs from the stock one.
// `found` has the settings that were read from the same model.

namespace boxcar {

void expect_backbone_with_fpn(const PickledLayer& backbone, const Settings& found);
void expect_anchors_as_stated(const PickledLayer& generator, const Settings& found);
void expect_group_norm(const PickledLayer& norm, double groups);
void expect_box_coder(const PickledLayer& coder);

}  // namespace boxcar
