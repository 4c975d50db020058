#pragma once

#include <array>
#include <string>
#include <vector>

#include "engine/masks/mask.h"

namespace boxcar {

/// The details that a model gives of each detection, beside its box, score and label.
struct DetailSpec {
  bool any() const { return masks != MaskKind::kNone || keypoints > 0 || rotated_boxes; }

  MaskKind masks = MaskKind::kNone;
  int keypoints = 0;
  std::vector<std::string> keypoint_names;   ///< Empty if they are not known.
  std::vector<std::array<int, 2>> skeleton;  ///< Pairs of keypoints, from 0, that a limb joins.
  bool rotated_boxes = false;
  /// The least score of a keypoint that is worth drawing, on its framework's scale.
  float keypoint_threshold = 0.25F;
};

}  // namespace boxcar
