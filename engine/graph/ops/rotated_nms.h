#pragma once

#include "engine/graph/ops/detection.h"

namespace boxcar {

/// The normal distribution that has a rotated box's centre and second moments.
struct Gaussian {
  static constexpr float kEpsilon = 1e-7F;
  static constexpr int kBoxNumbers = 5;

  /// From the centre's x and y, the width, the height and radians.
  BOXCAR_ANYWHERE static Gaussian of(const float* box) {
    const float along = box[2] * box[2] / 12;
    const float across = box[3] * box[3] / 12;
    const float cos = std::cos(box[4]);
    const float sin = std::sin(box[4]);
    return {box[0], box[1], along * (cos * cos) + across * (sin * sin),
            along * (sin * sin) + across * (cos * cos), (along - across) * cos * sin};
  }
  BOXCAR_ANYWHERE float determinant() const { return xx * yy - xy * xy; }

  float x = 0;
  float y = 0;
  float xx = 0;
  float yy = 0;
  float xy = 0;
};

/// One less the Hellinger distance: the ProbIoU of Llerena and others (2021). Their Bhattacharyya
/// distance has a term for how far apart the two are, and one for how unlike.
BOXCAR_ANYWHERE inline float probabilistic_iou(const Gaussian& a, const Gaussian& b) {
  constexpr float kEpsilon = Gaussian::kEpsilon;
  const Gaussian both{a.x - b.x, a.y - b.y, a.xx + b.xx, a.yy + b.yy, a.xy + b.xy};
  const float apart =
      (both.xx * (both.y * both.y) + both.yy * (both.x * both.x) - 2 * both.xy * both.x * both.y) /
      (4 * (both.determinant() + kEpsilon));
  const float alone = std::sqrt(std::max(a.determinant(), 0.0F) * std::max(b.determinant(), 0.0F));
  const float unlike = std::log(both.determinant() / (4 * alone + kEpsilon) + kEpsilon) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::max(apart + unlike, float{kEpsilon})) + kEpsilon);
}

/// Suppresses rotated boxes by their probabilistic IoU, in one pass as Ultralytics does: a box goes
/// if any better one overlaps it, even one that goes itself.
///
/// detections, and the table [N, B, 5] of rotated boxes that their sources are rows of ->
/// detections, of at most `capacity` rows. One more input may follow: see overlap_limits.h.
struct RotatedNms {
  static constexpr size_t kTable = kDetectionOutputs;

  float nms_threshold = 0.7F;
  int capacity = 300;
  bool within_classes = true;

  Traits traits() const {
    return Traits("RotatedNms", {Reads::kTable}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
