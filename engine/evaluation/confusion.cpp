#include "engine/evaluation/confusion.h"

#include <algorithm>
#include <functional>

namespace boxcar {
namespace {

constexpr double kLeastOverlap = 0.5;

}  // namespace

void ConfusionCounter::add(const CocoDataset::Photo& photo,
                           const std::vector<CocoDetection>& detections) {
  CocoScene scene;
  scene.objects.reserve(photo.objects.size());
  for (const CocoDataset::Object& object : photo.objects) {
    scene.objects.push_back(&object);
    objects_[object.category] += object.crowd ? 0 : 1;
  }
  std::vector<const CocoDetection*> ranked;
  ranked.reserve(detections.size());
  for (const CocoDetection& found : detections) ranked.push_back(&found);
  std::ranges::stable_sort(ranked, std::greater(), &CocoDetection::score);

  const size_t none = photo.objects.size();
  std::vector<bool> taken(none);
  for (const CocoDetection* found : ranked) {
    scene.detections = {found};
    const std::vector<double> overlaps = overlaps_in(scene, CocoTask::kBoxes, photo.size, {});
    size_t best = none;
    bool in_crowd = false;
    for (size_t i = 0; i < none; ++i) {
      if (taken[i] || overlaps[i] < kLeastOverlap) continue;
      if (photo.objects[i].crowd) {
        in_crowd |= photo.objects[i].category == found->category;
      } else if (best == none || overlaps[i] > overlaps[best]) {
        best = i;
      }
    }
    if (best == none && in_crowd) continue;  // As in mAP, it is neither right nor wrong.
    if (best != none) taken[best] = true;
    const size_t truth = best == none ? objects_.size() : photo.objects[best].category;
    pairs_.push_back({static_cast<float>(found->score), static_cast<uint32_t>(truth),
                      static_cast<uint32_t>(found->category)});
  }
}

ConfusionMatrix ConfusionCounter::at(float threshold) const {
  std::vector<bool> is_found(objects_.size());
  for (const Pair& pair : pairs_) {
    if (pair.score > threshold) is_found[pair.found] = true;
  }
  ConfusionMatrix matrix;
  std::vector<size_t> places(objects_.size() + 1);
  for (size_t i = 0; i < objects_.size(); ++i) {
    places[i] = matrix.categories.size();
    if (objects_[i] > 0 || is_found[i]) matrix.categories.push_back(i);
  }
  const size_t nothing = places.back() = matrix.categories.size();
  matrix.counts.assign(nothing + 1, std::vector<int64_t>(nothing + 1));
  for (size_t i = 0; i < nothing; ++i) matrix.counts[i][nothing] = objects_[matrix.categories[i]];
  for (const Pair& pair : pairs_) {
    if (pair.score <= threshold) continue;
    const size_t row = places[pair.truth];
    ++matrix.counts[row][places[pair.found]];
    if (row != nothing) --matrix.counts[row][nothing];
  }
  return matrix;
}

}  // namespace boxcar
