#include "engine/evaluation/coco_metrics.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <map>

namespace boxcar {
namespace {

constexpr size_t kOverlaps = 10;         // IoU 0.50, 0.55 ... 0.95.
constexpr int kRecallSteps = 100;        // Precision is read at recall 0, 0.01 ... 1.
constexpr size_t kMostDetections = 100;  // For each photo and category.

// These two are computed as NumPy's linspace does, because values fall exactly on them.
double overlap_threshold(size_t index) { return 0.5 + index * ((0.95 - 0.5) / (kOverlaps - 1)); }
double recall_threshold(int step) { return step * (1.0 / kRecallSteps); }

struct AreaRange {
  double least;
  double most;

  bool holds(double area) const { return area >= least && area <= most; }
};

enum Area : size_t { kAll, kSmall, kMedium, kLarge };
constexpr std::array<AreaRange, 4> kAreas = {
    {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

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

/// One category in one photo.
struct Scene {
  std::vector<CocoDataset::Object> objects;
  std::vector<CocoDetection> detections;
};

/// A crowd is judged by how much of the detection lies in it.
double overlap(const CocoBox& found, const CocoDataset::Object& object) {
  const CocoBox& truth = object.box;
  const auto shared = [&](int axis) {
    return std::min(found[axis] + found[axis + 2], truth[axis] + truth[axis + 2]) -
           std::max(found[axis], truth[axis]);
  };
  if (shared(0) <= 0 || shared(1) <= 0) return 0;
  const double both = shared(0) * shared(1);
  const double own = found[2] * found[3];
  return both / (object.crowd ? own : own + truth[2] * truth[3] - both);
}

/// Lets each detection, best first, take the free object that it overlaps most. It takes one that
/// does not count (a crowd, or one of another size) only if it finds no other.
void judge(const Scene& scene, const AreaRange& range, Tally& tally) {
  const auto counts = [&](const auto& object) { return !object.crowd && range.holds(object.area); };
  std::vector<CocoDataset::Object> objects = scene.objects;
  const size_t counted =
      std::stable_partition(objects.begin(), objects.end(), counts) - objects.begin();
  tally.objects += static_cast<int64_t>(counted);

  const size_t none = objects.size();
  std::vector<std::bitset<kOverlaps>> taken(objects.size());
  std::vector<double> overlaps(objects.size());
  for (size_t rank = 0; rank < scene.detections.size(); ++rank) {
    const CocoDetection& found = scene.detections[rank];
    for (size_t i = 0; i < objects.size(); ++i) overlaps[i] = overlap(found.box, objects[i]);
    Verdict verdict{found.score, rank};
    for (size_t level = 0; level < kOverlaps; ++level) {
      size_t best = none;
      double to_beat = overlap_threshold(level);
      for (size_t i = 0; i < objects.size() && (i < counted || best >= counted); ++i) {
        if ((taken[i][level] && !objects[i].crowd) || overlaps[i] < to_beat) continue;
        best = i;
        to_beat = overlaps[i];
      }
      if (best != none) taken[best][level] = true;
      verdict.right[level] = best < counted;
      verdict.wrong[level] = best == none && range.holds(found.box[2] * found.box[3]);
    }
    tally.verdicts.push_back(verdict);
  }
}

double average_precision(const Tally& tally, size_t level) {
  // The precision at each object found. Between those it only falls.
  std::vector<double> precisions;
  double seen = 0;
  for (const Verdict& verdict : tally.verdicts) {
    if (verdict.right[level] || verdict.wrong[level]) ++seen;
    if (verdict.right[level]) precisions.push_back((precisions.size() + 1.0) / seen);
  }
  for (size_t i = precisions.size(); i-- > 1;) {
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  }
  double sum = 0;
  size_t at = 0;
  for (int step = 0; step <= kRecallSteps; ++step) {
    while (at < precisions.size() && (at + 1.0) / tally.objects < recall_threshold(step)) ++at;
    if (at < precisions.size()) sum += precisions[at];
  }
  return sum / (kRecallSteps + 1);
}

double recall(const Tally& tally, size_t most_detections) {
  double found = 0;
  for (const Verdict& verdict : tally.verdicts) {
    if (verdict.rank < most_detections) found += verdict.right.count();
  }
  return found / kOverlaps / tally.objects;
}

double mean_precision(const Tally& tally) {
  double sum = 0;
  for (size_t level = 0; level < kOverlaps; ++level) sum += average_precision(tally, level);
  return sum / kOverlaps;
}

using Tallies = std::vector<std::array<Tally, kAreas.size()>>;  // By category.

Tallies judge_all(const CocoDataset& dataset,
                  const std::vector<std::vector<CocoDetection>>& detections) {
  const auto better = [](const auto& a, const auto& b) { return a.score > b.score; };
  Tallies tallies(dataset.categories.size());
  for (size_t photo = 0; photo < dataset.photos.size(); ++photo) {
    std::map<size_t, Scene> scenes;
    for (const auto& object : dataset.photos[photo].objects) {
      scenes[object.category].objects.push_back(object);
    }
    for (const auto& found : detections[photo]) scenes[found.category].detections.push_back(found);
    for (auto& [category, scene] : scenes) {
      std::stable_sort(scene.detections.begin(), scene.detections.end(), better);
      scene.detections.resize(std::min(scene.detections.size(), kMostDetections));
      for (size_t area = 0; area < kAreas.size(); ++area) {
        judge(scene, kAreas[area], tallies[category][area]);
      }
    }
  }
  for (auto& areas : tallies) {
    for (Tally& tally : areas)
      std::stable_sort(tally.verdicts.begin(), tally.verdicts.end(), better);
  }
  return tallies;
}

}  // namespace

CocoMetrics evaluate_coco(const CocoDataset& dataset,
                          const std::vector<std::vector<CocoDetection>>& detections) {
  const Tallies tallies = judge_all(dataset, detections);
  const auto mean = [&](Area area, const auto& figure) {
    double sum = 0;
    int categories = 0;
    for (const auto& areas : tallies) {
      if (areas[area].objects == 0) continue;
      sum += figure(areas[area]);
      ++categories;
    }
    return categories > 0 ? sum / categories : std::nan("");
  };
  const auto at_level = [](size_t level) {
    return [level](const Tally& tally) { return average_precision(tally, level); };
  };
  const auto recall_in = [](size_t most) {
    return [most](const Tally& tally) { return recall(tally, most); };
  };

  CocoMetrics metrics{{{
      {"map", "mAP, IoU 0.50 to 0.95", mean(kAll, mean_precision)},
      {"map_50", "  at IoU 0.50", mean(kAll, at_level(0))},
      {"map_75", "  at IoU 0.75", mean(kAll, at_level(5))},
      {"map_small", "  small objects", mean(kSmall, mean_precision)},
      {"map_medium", "  medium objects", mean(kMedium, mean_precision)},
      {"map_large", "  large objects", mean(kLarge, mean_precision)},
      {"mar_1", "recall, 1 detection", mean(kAll, recall_in(1))},
      {"mar_10", "recall, 10 detections", mean(kAll, recall_in(10))},
      {"mar_100", "recall, 100 detections", mean(kAll, recall_in(kMostDetections))},
      {"mar_small", "  small objects", mean(kSmall, recall_in(kMostDetections))},
      {"mar_medium", "  medium objects", mean(kMedium, recall_in(kMostDetections))},
      {"mar_large", "  large objects", mean(kLarge, recall_in(kMostDetections))},
  }}};
  for (const auto& areas : tallies) {
    metrics.by_category.push_back(areas[kAll].objects > 0 ? mean_precision(areas[kAll])
                                                          : std::nan(""));
  }
  return metrics;
}

}  // namespace boxcar
