#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "engine/evaluation/best_threshold.h"
#include "engine/evaluation/coco_overlaps.h"
#include "engine/input/way_back.h"

namespace boxcar {

inline CocoBox to_coco_box(const Corners& box) {
  return {box[0], box[1], box[2] - box[0], box[3] - box[1]};
}

/// COCO's figures, from 0 to 1. One that no annotated object bears on is NaN.
struct CocoMetrics {
  struct Figure {
    const char* key;
    const char* description;
    double value;
  };
  struct Category {
    double map_50 = 0;
    double map_75 = 0;
    /// The best precision at IoU 0.50 with a recall of at least 0, 0.01 ... 1. Empty for no
    /// objects.
    std::vector<double> precisions;
  };

  std::vector<Figure> figures;      ///< As pycocotools' `stats`: twelve, or for keypoints ten.
  std::vector<double> by_category;  ///< The first figure, for each category alone.
  std::vector<Category> categories;
  std::vector<RankedDetections> ranked;  ///< By category.
};

/// Scores by COCO's rules, a photo at a time. It keeps a few bytes of a detection, and no mask.
class CocoScorer {
 public:
  /// Keypoints need a sigma for each.
  CocoScorer(CocoTask task, size_t categories, std::vector<double> sigmas = {});

  /// Photos come in order of id, which decides between equal scores.
  void add(const CocoDataset::Photo& photo, const std::vector<CocoDetection>& detections);
  CocoMetrics finish();

  static constexpr size_t kOverlaps = 10;  ///< IoU 0.50, 0.55 ... 0.95.
  static constexpr size_t kAreaRanges = 4;

  /// What became of one detection at each overlap. If neither, it does not count.
  struct Verdict {
    double score = 0;
    size_t rank = 0;  ///< Within its photo and category.
    std::bitset<kOverlaps> right;
    std::bitset<kOverlaps> wrong;
  };
  /// One category and range of areas, over all photos.
  struct Tally {
    std::vector<Verdict> verdicts;
    int64_t objects = 0;
  };

 private:
  CocoTask task_;
  std::vector<double> sigmas_;
  std::vector<std::array<Tally, kAreaRanges>> tallies_;  ///< By category.
};

/// Scores boxes by COCO's rules. `detections` has a list for each of the dataset's photos.
CocoMetrics evaluate_coco(const CocoDataset& dataset,
                          const std::vector<std::vector<CocoDetection>>& detections);

}  // namespace boxcar
