#pragma once

#include <vector>

#include "engine/evaluation/coco_metrics.h"
#include "engine/models/detections.h"

namespace boxcar {

/// By photo.
using DetectionsByPhoto = std::vector<Detections>;

/// How one model's boxes compare with float32's.
struct Agreement {
  double matched = 0;    ///< The share of float32's, by score, that have a twin at IoU 0.5.
  double mean_iou = 0;   ///< Of twins, by score.
  double score_gap = 0;  ///< Likewise, the difference of their scores.
  /// Grows with the square of small differences, so that the layers' shares of it add up.
  double error = 0;
};

/// Over as many photos as `trial` has.
Agreement compare(const DetectionsByPhoto& reference, const DetectionsByPhoto& trial);

/// Estimates the mAP that a model loses, from photos without labels.
///
/// Scoring it against float32's boxes would count as a loss each box that merely came from another
/// proposal. So labels are drawn from what float32 finds in other views of the photos, which differ
/// from both in that way: each box is an object as often as its score says, and lies about as far
/// off as a labeller's would. Both models are scored against many such draws.
class DropEstimate {
 public:
  /// `reference` is float32 on the photos themselves. Fails if it finds too little to judge by.
  DropEstimate(DetectionsByPhoto reference, std::vector<DetectionsByPhoto> views);

  const DetectionsByPhoto& reference() const { return reference_; }
  /// In points, from 0 to 100.
  double of(const DetectionsByPhoto& trial) const;

 private:
  double mean_map(const DetectionsByPhoto& findings) const;

  DetectionsByPhoto reference_;
  std::vector<DetectionsByPhoto> views_;
  /// By label. A rare one's mAP is mostly chance, so it counts for less.
  std::vector<double> weights_;
  double reference_map_ = 0;
};

}  // namespace boxcar
