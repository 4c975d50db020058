#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

// The layers that torchvision's and detectron2's Faster R-CNN have alike, under different names.

namespace boxcar {

/// A proposal network's logits and deltas from one convolution, which reads the features once.
class RpnPredictor {
 public:
  /// `logits` and `deltas` are modules under `prefix`.
  RpnPredictor(Layers& nn, const std::string& prefix, const std::string& logits,
               const std::string& deltas);

  ValueId operator()(ValueId features) const;

 private:
  GraphBuilder& graph_;
  std::string name_;
  ValueId weight_;
  ValueId bias_;
};

/// The side of a pooled region of `channels`, which the width of the layer `linear` gives away.
int pooled_size(const Weights& weights, const std::string& linear, int64_t channels);

/// `sampling_ratio`, `canonical_scale` and `canonical_level`, with torchvision's defaults. `prefix`
/// starts the keys of another pooler than the box head's.
RoiAlign read_roi_align(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size,
                        const std::string& prefix = "");

/// `box_detections_per_img`.
int read_most_detections(SettingsReader& settings, bool has_details,
                         std::vector<std::string>& warnings);

/// Flattens regions [R, C, size, size] and applies each linear layer, with a ReLU after it.
ValueId region_linears(Layers& nn, const std::vector<std::string>& linears, ValueId regions);

}  // namespace boxcar
