#include "engine/evaluation/coco_metrics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace boxcar {
namespace {

using Tally = CocoScorer::Tally;
using Verdict = CocoScorer::Verdict;

constexpr size_t kOverlaps = CocoScorer::kOverlaps;
constexpr int kRecallSteps = 100;  // Precision is read at recall 0, 0.01 ... 1.

/// For each photo and category.
size_t most_detections(CocoTask task) { return task == CocoTask::kKeypoints ? 20 : 100; }

// These two are computed as NumPy's linspace does, because values fall exactly on them.
double overlap_threshold(size_t index) { return 0.5 + index * ((0.95 - 0.5) / (kOverlaps - 1)); }
double recall_threshold(int step) { return step * (1.0 / kRecallSteps); }

struct AreaRange {
  double least;
  double most;

  bool holds(double area) const { return area >= least && area <= most; }
};

enum Area : size_t { kAll, kSmall, kMedium, kLarge };
constexpr std::array<AreaRange, CocoScorer::kAreaRanges> kAreas = {
    {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

/// Lets each detection, best first, take the free object that it overlaps most. It takes one that
/// does not count (a crowd, one of another size, or one with no keypoints to find) only if it finds
/// no other.
void judge(CocoTask task, const CocoScene& scene, const std::vector<double>& overlaps,
           const AreaRange& range, Tally& tally) {
  const auto counts = [&](size_t index) {
    const CocoDataset::Object& object = *scene.objects[index];
    return !object.crowd && range.holds(object.area) &&
           (task != CocoTask::kKeypoints || object.has_labelled_keypoints);
  };
  const size_t none = scene.objects.size();
  std::vector<size_t> order(none);
  std::iota(order.begin(), order.end(), 0);
  const size_t counted = std::stable_partition(order.begin(), order.end(), counts) - order.begin();
  tally.objects += static_cast<int64_t>(counted);

  std::vector<std::bitset<kOverlaps>> taken(none);
  for (size_t rank = 0; rank < scene.detections.size(); ++rank) {
    const CocoDetection& found = *scene.detections[rank];
    Verdict verdict{found.score, rank};
    for (size_t level = 0; level < kOverlaps; ++level) {
      size_t best = none;
      double to_beat = overlap_threshold(level);
      for (size_t i = 0; i < none && (i < counted || best >= counted); ++i) {
        const double overlap = overlaps[rank * none + order[i]];
        if ((taken[i][level] && !scene.objects[order[i]]->crowd) || overlap < to_beat) continue;
        best = i;
        to_beat = overlap;
      }
      if (best != none) taken[best][level] = true;
      verdict.right[level] = best < counted;
      verdict.wrong[level] = best == none && range.holds(found.box[2] * found.box[3]);
    }
    if (verdict.right.any() || verdict.wrong.any()) tally.verdicts.push_back(verdict);
  }
}

/// At each step of recall.
std::vector<double> precision_curve(const Tally& tally, size_t level) {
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
  std::vector<double> curve(kRecallSteps + 1);
  size_t at = 0;
  for (int step = 0; step <= kRecallSteps; ++step) {
    while (at < precisions.size() && (at + 1.0) / tally.objects < recall_threshold(step)) ++at;
    if (at < precisions.size()) curve[step] = precisions[at];
  }
  return curve;
}

double average_precision(const Tally& tally, size_t level) {
  const std::vector<double> curve = precision_curve(tally, level);
  return std::accumulate(curve.begin(), curve.end(), 0.0) / (kRecallSteps + 1);
}

double recall(const Tally& tally, size_t most) {
  double found = 0;
  for (const Verdict& verdict : tally.verdicts) {
    if (verdict.rank < most) found += verdict.right.count();
  }
  return found / kOverlaps / tally.objects;
}

double recall_at(const Tally& tally, size_t level) {
  const auto right = [&](const Verdict& verdict) { return verdict.right[level]; };
  return static_cast<double>(std::ranges::count_if(tally.verdicts, right)) / tally.objects;
}

double mean_precision(const Tally& tally) {
  double sum = 0;
  for (size_t level = 0; level < kOverlaps; ++level) sum += average_precision(tally, level);
  return sum / kOverlaps;
}

CocoMetrics::Category figures_of(const Tally& tally) {
  if (tally.objects == 0) return {std::nan(""), std::nan("")};
  return {average_precision(tally, 0), average_precision(tally, 5), precision_curve(tally, 0)};
}

RankedDetections ranked_of(const Tally& tally) {
  RankedDetections ranked{.objects = tally.objects};
  for (const Verdict& verdict : tally.verdicts) {
    if (verdict.right[0] || verdict.wrong[0]) {
      ranked.entries.push_back({static_cast<float>(verdict.score), verdict.right[0]});
    }
  }
  return ranked;
}

}  // namespace

CocoScorer::CocoScorer(CocoTask task, size_t categories, std::vector<double> sigmas)
    : task_(task), sigmas_(std::move(sigmas)), tallies_(categories) {}

void CocoScorer::add(const CocoDataset::Photo& photo,
                     const std::vector<CocoDetection>& detections) {
  std::map<size_t, CocoScene> scenes;
  for (const auto& object : photo.objects) scenes[object.category].objects.push_back(&object);
  for (const auto& found : detections) scenes[found.category].detections.push_back(&found);
  for (auto& [category, scene] : scenes) {
    std::ranges::stable_sort(scene.detections, std::greater(), &CocoDetection::score);
    scene.detections.resize(std::min(scene.detections.size(), most_detections(task_)));
    const std::vector<double> overlaps = overlaps_in(scene, task_, photo.size, sigmas_);
    for (size_t area = 0; area < kAreas.size(); ++area) {
      judge(task_, scene, overlaps, kAreas[area], tallies_[category][area]);
    }
  }
}

CocoMetrics CocoScorer::finish() {
  for (auto& areas : tallies_) {
    for (Tally& tally : areas) {
      std::ranges::stable_sort(tally.verdicts, std::greater(), &Verdict::score);
    }
  }
  const auto mean = [&](Area area, const auto& figure) {
    double sum = 0;
    int categories = 0;
    for (const auto& areas : tallies_) {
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
  const auto recall_at_level = [](size_t level) {
    return [level](const Tally& tally) { return recall_at(tally, level); };
  };
  const auto whole_recall = recall_in(most_detections(task_));

  CocoMetrics metrics;
  if (task_ == CocoTask::kKeypoints) {
    metrics.figures = {
        {"map", "mAP, OKS 0.50 to 0.95", mean(kAll, mean_precision)},
        {"map_50", "  at OKS 0.50", mean(kAll, at_level(0))},
        {"map_75", "  at OKS 0.75", mean(kAll, at_level(5))},
        {"map_medium", "  medium objects", mean(kMedium, mean_precision)},
        {"map_large", "  large objects", mean(kLarge, mean_precision)},
        {"mar_20", "recall, 20 detections", mean(kAll, whole_recall)},
        {"mar_50", "  at OKS 0.50", mean(kAll, recall_at_level(0))},
        {"mar_75", "  at OKS 0.75", mean(kAll, recall_at_level(5))},
        {"mar_medium", "  medium objects", mean(kMedium, whole_recall)},
        {"mar_large", "  large objects", mean(kLarge, whole_recall)},
    };
  } else {
    metrics.figures = {
        {"map", "mAP, IoU 0.50 to 0.95", mean(kAll, mean_precision)},
        {"map_50", "  at IoU 0.50", mean(kAll, at_level(0))},
        {"map_75", "  at IoU 0.75", mean(kAll, at_level(5))},
        {"map_small", "  small objects", mean(kSmall, mean_precision)},
        {"map_medium", "  medium objects", mean(kMedium, mean_precision)},
        {"map_large", "  large objects", mean(kLarge, mean_precision)},
        {"mar_1", "recall, 1 detection", mean(kAll, recall_in(1))},
        {"mar_10", "recall, 10 detections", mean(kAll, recall_in(10))},
        {"mar_100", "recall, 100 detections", mean(kAll, whole_recall)},
        {"mar_small", "  small objects", mean(kSmall, whole_recall)},
        {"mar_medium", "  medium objects", mean(kMedium, whole_recall)},
        {"mar_large", "  large objects", mean(kLarge, whole_recall)},
    };
  }
  metrics.by_category.reserve(tallies_.size());
  metrics.categories.reserve(tallies_.size());
  metrics.ranked.reserve(tallies_.size());
  for (const auto& areas : tallies_) {
    metrics.by_category.push_back(areas[kAll].objects > 0 ? mean_precision(areas[kAll])
                                                          : std::nan(""));
    metrics.categories.push_back(figures_of(areas[kAll]));
    metrics.ranked.push_back(ranked_of(areas[kAll]));
  }
  return metrics;
}

CocoMetrics evaluate_coco(const CocoDataset& dataset,
                          const std::vector<std::vector<CocoDetection>>& detections) {
  CocoScorer scorer(CocoTask::kBoxes, dataset.categories.size());
  for (size_t i = 0; i < dataset.photos.size(); ++i) scorer.add(dataset.photos[i], detections[i]);
  return scorer.finish();
}

}  // namespace boxcar
