#pragma once

#include <array>
#include <vector>

#include "server/cli/coco_dataset.h"

namespace boxcar {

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
