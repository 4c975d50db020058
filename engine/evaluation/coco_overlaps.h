#pragma once

#include <span>
#include <vector>

#include "engine/evaluation/coco_dataset.h"
#include "engine/models/detections.h"

// How well a detection fits an annotated object, by COCO's three measures.

namespace boxcar {

enum class CocoTask { kBoxes, kMasks, kKeypoints };

/// A row of COCO's results format.
struct CocoDetection {
  size_t category = 0;  ///< An index into the dataset's categories.
  CocoBox box{};
  double score = 0;
  Mask mask;
  Keypoints keypoints;
};

/// One category in one photo.
struct CocoScene {
  std::vector<const CocoDataset::Object*> objects;
  std::vector<const CocoDetection*> detections;
};

/// COCO's for its 17 keypoints. For any other count each is 1 / count, as Ultralytics has them.
std::vector<double> usual_keypoint_sigmas(size_t count);

/// A row for each detection, with a column for each object: the IoU of their boxes or masks, or
/// their keypoints' similarity (OKS), for which there is a sigma for each keypoint.
std::vector<double> overlaps_in(const CocoScene& scene, CocoTask task, Size photo,
                                std::span<const double> sigmas);

}  // namespace boxcar
