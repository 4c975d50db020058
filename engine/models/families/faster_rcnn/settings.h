#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/anchors.h"
#include "engine/models/parts/fpn.h"

// What a Faster R-CNN's weights leave open, read as the attributes of its operators.

namespace boxcar::faster_rcnn {

/// Where torchvision's builders differ from FasterRCNN's own defaults.
struct FasterRcnnDefaults {
  int min_size = 800;
  int max_size = 1333;
  int proposals = 1000;
  double rpn_score_thresh = 0;
  /// One list for every level, or else one size a level.
  bool all_sizes_on_each_level = false;
};

Proposals read_proposals(SettingsReader& settings, const FasterRcnnDefaults& defaults,
                         size_t levels, int64_t anchors_per_cell);

/// The levels that `featmap_names` picks, or that key after `prefix`.
std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels,
                                           const std::string& prefix = "");

}  // namespace boxcar::faster_rcnn
