#include "engine/evaluation/best_threshold.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace boxcar {
namespace {

struct Counts {
  double f1(int64_t objects) const { return 2 * right / (kept + objects); }

  double kept = 0;
  double right = 0;
};

/// A number from `low` up to `high`, but not `high` itself.
float round_between(float low, float high) {
  for (int digits = 2; digits < 8; ++digits) {
    const double scale = std::pow(10, digits);
    const auto middle = static_cast<float>(std::round((low + high) / 2 * scale) / scale);
    if (middle > low && middle < high) return middle;
  }
  return low;
}

}  // namespace

OperatingPoint operating_point(std::span<const RankedDetections> categories, float threshold) {
  OperatingPoint point{threshold};
  int scored = 0;
  int detected = 0;
  for (const RankedDetections& category : categories) {
    if (category.objects == 0) continue;
    Counts counts;
    for (const auto& [score, right] : category.entries) {
      if (score <= threshold) break;
      ++counts.kept;
      counts.right += right ? 1 : 0;
    }
    point.precision += counts.right / std::max(counts.kept, 1.0);
    point.recall += counts.right / category.objects;
    point.f1 += counts.f1(category.objects);
    ++scored;
    detected += counts.kept > 0 ? 1 : 0;
  }
  if (scored == 0) return {threshold, std::nan(""), std::nan(""), std::nan("")};
  return {threshold, point.precision / std::max(detected, 1), point.recall / scored,
          point.f1 / scored};
}

OperatingPoint best_operating_point(std::span<const RankedDetections> categories, float least) {
  struct Step {
    float score = 0;
    double gain = 0;  ///< In the sum of the categories' F1, from keeping one more detection.
  };
  std::vector<Step> steps;
  for (const RankedDetections& category : categories) {
    if (category.objects == 0) continue;
    Counts counts;
    for (const auto& [score, right] : category.entries) {
      const double before = counts.f1(category.objects);
      ++counts.kept;
      counts.right += right ? 1 : 0;
      steps.push_back({score, counts.f1(category.objects) - before});
    }
  }
  std::ranges::stable_sort(steps, std::greater(), &Step::score);

  float threshold = least;
  double sum = 0;
  double best = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    sum += steps[i].gain;
    const float next = i + 1 < steps.size() ? steps[i + 1].score : least;
    if (next >= steps[i].score || sum <= best) continue;  // No threshold parts equal scores.
    best = sum;
    threshold = round_between(next, steps[i].score);
  }
  return operating_point(categories, threshold);
}

}  // namespace boxcar
