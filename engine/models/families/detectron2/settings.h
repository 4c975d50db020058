#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/fpn.h"

// What the weights of detectron2's Faster R-CNN leave open. The defaults are those of its model
// zoo.

namespace boxcar::detectron2 {

/// The zoo's ResNeXt descends from other ImageNet weights than its ResNets, so some defaults
/// differ.
struct Defaults {
  bool resnext = false;
  int size_divisible = 32;
};

/// Reads what only detectron2 has, and leaves its defaults for the input's other settings. The
/// `pixel_mean` and `pixel_std` of an older checkpoint count where no setting gives them.
void read_input(SettingsReader& settings, Weights& weights, const Defaults& defaults,
                InputSpec& input);

/// The levels that `rpn_in_features` names, in its order.
std::vector<FeatureMap> read_proposal_levels(SettingsReader& settings,
                                             const std::vector<Level>& levels);

/// The levels that `featmap_names` names. `prefix` starts the keys of another pooler than the box
/// head's.
std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels,
                                           const std::string& prefix = "");

/// An older checkpoint holds its anchors. Assumed ones that differ from those are refused.
Proposals read_proposals(SettingsReader& settings, Weights& weights,
                         const std::vector<FeatureMap>& levels, int64_t anchors_per_cell);

RoiAlign read_pooler(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size,
                     const std::string& prefix = "");

}  // namespace boxcar::detectron2
