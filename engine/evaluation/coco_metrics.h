#pragma once

#include <array>
#include <vector>

#include "engine/evaluation/coco_dataset.h"
#include "engine/input/way_back.h"

namespace boxcar {

inline CocoBox to_coco_box(const Corners& box) {
  return {box[0], box[1], box[2] - box[0], box[3] - box[1]};
}

/// A row of COCO's results format.
struct CocoDetection {
  size_t category = 0;  ///< An index into the dataset's categories.
  CocoBox box{};
  double score = 0;
};

/// COCO's twelve figures, from 0 to 1. One that no annotated object bears on is NaN.
struct CocoMetrics {
  struct Figure {
    const char* key;
    const char* description;
    double value;
  };

  std::array<Figure, 12> figures;   ///< In the order of pycocotools' `stats`.
  std::vector<double> by_category;  ///< The first figure, for each category alone.
};

/// Scores boxes by COCO's rules. `detections` has a list for each of the dataset's photos.
CocoMetrics evaluate_coco(const CocoDataset& dataset,
                          const std::vector<std::vector<CocoDetection>>& detections);

}  // namespace boxcar
