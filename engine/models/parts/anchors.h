#pragma once

#include <vector>

#include "engine/graph/ops/boxes.h"
#include "engine/models/settings/settings_reader.h"

// The boxes that a head's deltas start from, and the scales of those deltas.

namespace boxcar {

/// One level's anchors are of each size in each ratio of height to width.
struct AnchorShapes {
  std::vector<float> sizes;
  std::vector<float> ratios;
};

/// AnchorGenerator's for one level, rounded as it rounds them: half to even.
std::vector<Box> torchvision_anchors(const std::vector<float>& sizes,
                                     const std::vector<float>& ratios);

/// The usual `anchor_sizes`, for five levels.
Datum one_size_a_level();

/// `anchor_sizes` and `aspect_ratios`, which must make `per_cell` anchors on each level.
/// `stock_sizes` has an entry for each level of a stock model.
std::vector<AnchorShapes> read_anchor_shapes(SettingsReader& settings, const Datum& stock_sizes,
                                             size_t levels, int64_t per_cell);

/// The same, as each level's boxes.
std::vector<std::vector<Box>> read_torchvision_anchors(SettingsReader& settings,
                                                       const Datum& stock_sizes, size_t levels,
                                                       int64_t per_cell);

BoxCoder parse_box_coder(const Datum& value);
/// `bbox_reg_weights`, for a second stage.
BoxCoder read_box_coder(SettingsReader& settings);

}  // namespace boxcar
