#pragma once

#include <vector>

#include "server/cli/coco_metrics.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// A list for each photo, best first.
using Findings = std::vector<std::vector<LabelledDetection>>;

/// How one model's boxes compare with float32's.
struct Agreement {
  double matched = 0;    ///< The share of float32's, by score, that have a twin at IoU 0.5.
  double mean_iou = 0;   ///< Of twins, by score.
  double score_gap = 0;  ///< Likewise, the difference of their scores.
  /// Grows with the square of small differences, so that the layers' shares of it add up.
  double error = 0;
};

/// Over as many photos as `trial` has.
Agreement compare(const Findings& reference, const Findings& trial);

/// Estimates the mAP that a model loses, from photos without labels.
///
/// Scoring it against float32's boxes would count every hair's difference as a loss, though real
/// labels are further from both. So labels are drawn, many times over: each of float32's boxes is
/// an object as often as its score says, and lies about as far off as a labeller's would. Both
/// models are scored against those.
class DropEstimate {
 public:
  /// Fails if float32 finds too little to judge by.
  explicit DropEstimate(Findings reference);

  const Findings& reference() const { return reference_; }
  /// In points, from 0 to 100.
  double of(const Findings& trial) const;

 private:
  double mean_map(const Findings& findings) const;

  Findings reference_;
  size_t labels_ = 0;
  double reference_map_ = 0;
};

}  // namespace boxcar
