#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/models/detail_spec.h"
#include "engine/models/parts/details.h"
#include "engine/models/parts/fpn.h"
#include "engine/models/parts/layers.h"
#include "engine/models/settings/common_settings.h"

// What torchvision's and detectron2's mask and keypoint heads have alike. A `head` is "mask" or
// "keypoint", which starts the names of its modules under "roi_heads", and its settings' keys.

namespace boxcar {

/// `keys`, with the settings of both heads. `pooler` has any further ones of a head's pooler.
SettingKeys with_head_settings(SettingKeys keys, SettingKeys pooler = {});

/// Unless the user has turned it off, or ignores some of its weights.
bool wants_head(const Settings& given, std::string_view head);
/// The end of an error about a head.
std::string or_without(std::string_view head);

/// Whether the model has that head, and it is wanted. If it is not, its weights are let go.
bool serves_head(Layers& nn, SettingsReader& settings, std::string_view head,
                 std::vector<std::string>& warnings);

/// "maskrcnn", "keypointrcnn" or "fasterrcnn".
std::string_view kind_of_rcnn(const DetailSpec& details);
/// An architecture's name, with "fasterrcnn" for either of the other two.
std::string as_faster_rcnn(std::string architecture);

/// Fails unless a head's ConvTranspose is there, with the stock window of `side`, since weights do
/// not show a stride. Returns the channels of its result.
int expect_upsampling(const Weights& weights, std::string_view head, const std::string& module,
                      int64_t side);

/// The side of the regions that a head takes.
int read_pooler_resolution(SettingsReader& settings, std::string_view head);

/// How one framework builds its two heads.
struct RcnnHeads {
  /// Empty if the model has neither.
  BuildDetails builder(Layers& nn, SettingsReader& settings, const DetailSpec& details,
                       const std::vector<Level>& levels, int64_t classes) const;

  ValueId (*masks)(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
                   const ValueIds& detections, int64_t classes);
  ValueId (*keypoints)(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
                       const ValueIds& detections);
};

/// A head's first and last steps. While this lives, new nodes run only for the detections' rows.
class Survivors {
 public:
  Survivors(Layers& nn, ValueIds detections);
  ~Survivors();
  Survivors(const Survivors&) = delete;
  Survivors& operator=(const Survivors&) = delete;

  ValueId pool(const std::string& name, const RoiAlign& op, const std::vector<FeatureMap>& levels);
  /// The ConvTranspose `upsampling`, a ReLU, and the 1x1 `predictor`, which has `filters`.
  ValueId masks(ValueId x, const std::string& upsampling, const std::string& predictor,
                int64_t filters);
  /// The ConvTranspose `predictor`, and the peaks of its heatmaps.
  ValueId keypoints(ValueId x, const std::string& predictor, const HeatmapKeypoints& op);

 private:
  Layers& nn_;
  ValueIds detections_;
  ValueIds regions_;
};

}  // namespace boxcar
