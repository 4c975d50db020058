#pragma once

#include <string>
#include <vector>

#include "engine/models/detail_spec.h"

namespace boxcar {

/// COCO's 80 classes under their ids up to 90, as torchvision names them: 0 is the background,
/// and the ids that COCO skips are "N/A".
const std::vector<std::string>& coco_labels();

/// The same classes under the ids 0 to 79, as detectron2 has them.
const std::vector<std::string>& contiguous_coco_labels();

inline constexpr int kCocoKeypoints = 17;

/// Gives a model of 17 keypoints the names and the skeleton of COCO's people.
void name_coco_keypoints(DetailSpec& details);

}  // namespace boxcar
