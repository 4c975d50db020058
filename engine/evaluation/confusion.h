#pragma once

#include <cstdint>
#include <vector>

#include "engine/evaluation/coco_overlaps.h"

namespace boxcar {

struct ConfusionMatrix {
  /// Those with any object or detection, as indices into the dataset's.
  std::vector<size_t> categories;
  /// A row for what an object is, and a column for what it was found as. One more row has the
  /// detections of no object, and one more column the objects that were missed.
  std::vector<std::vector<int64_t>> counts;
};

/// Counts what is taken for what. Each detection, best first, takes the free object of any category
/// that its box overlaps most, from IoU 0.50. So the pairs hold for a threshold that comes later.
class ConfusionCounter {
 public:
  explicit ConfusionCounter(size_t categories) : objects_(categories) {}

  void add(const CocoDataset::Photo& photo, const std::vector<CocoDetection>& detections);
  /// Of the detections whose score beats `threshold`.
  ConfusionMatrix at(float threshold) const;

 private:
  struct Pair {
    float score = 0;
    uint32_t truth = 0;  ///< The count of categories, for no object.
    uint32_t found = 0;
  };

  std::vector<int64_t> objects_;  ///< By category.
  std::vector<Pair> pairs_;
};

}  // namespace boxcar
