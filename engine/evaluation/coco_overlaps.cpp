#include "engine/evaluation/coco_overlaps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/masks/region.h"
#include "engine/masks/rle.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar {
namespace {

using Object = CocoDataset::Object;

/// From three areas. A crowd is judged by how much of the detection lies in it.
double iou(double both, double found, double truth, bool crowd) {
  return both > 0 ? both / (crowd ? found : found + truth - both) : 0;
}

double box_iou(const CocoBox& found, const Object& object) {
  const CocoBox& truth = object.box;
  const auto shared = [&](int axis) {
    const double end = std::min(found[axis] + found[axis + 2], truth[axis] + truth[axis + 2]);
    return std::max(end - std::max(found[axis], truth[axis]), 0.0);
  };
  return iou(shared(0) * shared(1), found[2] * found[3], truth[2] * truth[3], object.crowd);
}

/// Over the keypoints that are labelled. If none is, each is judged by its distance from the
/// object's box, grown by its own size on every side.
double keypoint_similarity(const Keypoints& found, const Object& object,
                           std::span<const double> sigmas) {
  const auto labelled = [&](size_t k) {
    return !object.keypoints.empty() && object.keypoints[3 * k + 2] > 0;
  };
  bool any_labelled = false;
  for (size_t k = 0; k < sigmas.size(); ++k) any_labelled = any_labelled || labelled(k);

  const double area = object.area + std::numeric_limits<double>::epsilon();
  double sum = 0;
  int count = 0;
  for (size_t k = 0; k < sigmas.size(); ++k) {
    if (any_labelled && !labelled(k)) continue;
    const auto squared_miss = [&](int axis) {
      const double at = found.at(k)[axis];
      const double start = object.box[axis];
      const double side = object.box[axis + 2];
      const double miss = any_labelled
                              ? at - object.keypoints[3 * k + axis]
                              : std::max({start - side - at, at - (start + 2 * side), 0.0});
      return miss * miss;
    };
    sum += std::exp(-(squared_miss(0) + squared_miss(1)) / (4 * sigmas[k] * sigmas[k]) / area / 2);
    ++count;
  }
  return sum / count;
}

std::vector<double> mask_ious(const CocoScene& scene, Size photo) {
  std::vector<Region> truths;
  std::vector<int64_t> areas;
  truths.reserve(scene.objects.size());
  areas.reserve(scene.objects.size());
  for (const Object* object : scene.objects) {
    truths.push_back(object->polygons.empty() ? region_of_runs(object->run_lengths)
                                              : region_of_polygons(object->polygons, photo));
    areas.push_back(area_of(truths.back()));
  }
  std::vector<double> overlaps;
  overlaps.reserve(scene.detections.size() * truths.size());
  for (const CocoDetection* detection : scene.detections) {
    const Region found = region_of_runs(run_lengths(detection->mask));
    const int64_t own = area_of(found);
    for (size_t i = 0; i < truths.size(); ++i) {
      overlaps.push_back(
          iou(shared_area(found, truths[i]), own, areas[i], scene.objects[i]->crowd));
    }
  }
  return overlaps;
}

}  // namespace

std::vector<double> usual_keypoint_sigmas(size_t count) {
  std::vector<double> sigmas(count, 1.0 / count);
  if (count == kCocoKeypoints) {
    sigmas = {0.026, 0.025, 0.025, 0.035, 0.035, 0.079, 0.079, 0.072, 0.072,
              0.062, 0.062, 0.107, 0.107, 0.087, 0.087, 0.089, 0.089};
  }
  return sigmas;
}

std::vector<double> overlaps_in(const CocoScene& scene, CocoTask task, Size photo,
                                std::span<const double> sigmas) {
  if (scene.objects.empty() || scene.detections.empty()) return {};
  if (task == CocoTask::kMasks) return mask_ious(scene, photo);
  std::vector<double> overlaps;
  overlaps.reserve(scene.detections.size() * scene.objects.size());
  for (const CocoDetection* found : scene.detections) {
    for (const Object* object : scene.objects) {
      overlaps.push_back(task == CocoTask::kBoxes
                             ? box_iou(found->box, *object)
                             : keypoint_similarity(found->keypoints, *object, sigmas));
    }
  }
  return overlaps;
}

}  // namespace boxcar
