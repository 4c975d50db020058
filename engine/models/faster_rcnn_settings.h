#pragma once

#include <string>
#include <vector>

#include "engine/models/fpn.h"
#include "engine/models/resnet.h"

// What a Faster R-CNN's weights leave open, read as the attributes of its operators.

namespace boxcar {

/// Where torchvision's builders differ from FasterRCNN's own defaults.
struct FasterRcnnDefaults {
  int min_size = 800;
  int max_size = 1333;
  int proposals = 1000;
  double rpn_score_thresh = 0;
  /// One list for every level, or else one size a level.
  bool all_sizes_on_each_level = false;
};

ResNetOptions read_resnet_options(SettingsReader& settings);

/// The stages that feed the pyramid: those of `returned_layers`, or else the ones whose channels
/// its weights take. `first_number` is what that setting calls the first stage.
std::vector<FeatureMap> read_pyramid_inputs(SettingsReader& settings, const Layers& nn,
                                            const Backbone& backbone, int first_number);

/// One level's anchors are of each size in each ratio of height to width.
struct AnchorShapes {
  std::vector<float> sizes;
  std::vector<float> ratios;
};

/// AnchorGenerator's for one level, rounded as it rounds them: half to even.
std::vector<Box> torchvision_anchors(const std::vector<float>& sizes,
                                     const std::vector<float>& ratios);

/// `anchor_sizes` and `aspect_ratios`, which must make `per_cell` anchors on each level.
std::vector<AnchorShapes> read_anchor_shapes(SettingsReader& settings, bool all_sizes_on_each_level,
                                             size_t levels, int64_t per_cell);

Proposals read_proposals(SettingsReader& settings, const FasterRcnnDefaults& defaults,
                         size_t levels, int64_t anchors_per_cell);

/// The levels that `featmap_names` picks.
std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels);

RoiAlign read_roi_align(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size);

BoxCoder parse_box_coder(const Datum& value);
BoxCoder read_box_coder(SettingsReader& settings);

}  // namespace boxcar
