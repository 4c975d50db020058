#pragma once

#include "engine/graph/ops/weighted.h"

// The two ends of an R-CNN's mask and keypoint heads. A head runs on the survivors as "regions",
// and gives its results as "detections" lie; graph/ops/detection.h defines both. R is N * D.

namespace boxcar {

/// detections' boxes [N, D, 4] and counts -> regions.
struct DetectedRegions {
  Traits traits() const {
    return Traits("DetectedRegions", {Reads::kTable}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// A 1x1 convolution of which each region gets only its own class's filter. A single filter serves
/// every class. Unused rows are zero.
///
/// x [R, C, h, w], weight [classes, C], bias [classes], detections' labels and counts ->
/// [N, D, h, w].
struct ClassMasks {
  static constexpr size_t kLabels = 3;
  static constexpr size_t kCounts = 4;

  Activation activation = Activation::kSigmoid;

  BOXCAR_ANYWHERE static int64_t filter_of(int64_t label, int64_t filters) {
    return std::clamp<int64_t>(label, 0, filters - 1);
  }
  Traits traits() const {
    return Traits(
        "ClassMasks", {Reads::kFactor, Reads::kParameter, Reads::kParameter, Reads::kTable},
        Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::layer(layer_multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

/// Doubles each heatmap bilinearly, resizes that bicubically to its box's sides rounded up, and
/// takes the middle of the first highest pixel. Unused rows are zero.
///
/// heatmaps [R, K, h, w], detections' boxes and counts -> [N, D, K, 3]: x, y and score.
struct HeatmapKeypoints {
  /// The score is that pixel's value, as in torchvision. With this it is its exponential over the
  /// sum of the doubled heatmap's, as in detectron2.
  bool gives_probability = false;

  Traits traits() const {
    return Traits("HeatmapKeypoints", {Reads::kNumbers, Reads::kTable}, Gives::kPlain,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
