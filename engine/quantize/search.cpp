#include "engine/quantize/search.h"

#include <algorithm>
#include <numeric>

namespace boxcar {
namespace {

/// Even a layer without work costs this much in float, for the conversions around it.
constexpr double kLeastCost = 0.02;
/// It aims this far inside the budget, since a miss costs another slow trial.
constexpr double kMargin = 0.85;

constexpr double kLeastError = 1e-12;

struct Run {
  LayerSet layers;
  double error = 0;  ///< Its share of all the layers'.
};

double total_error(const std::vector<Run>& runs) {
  double sum = 0;
  for (const Run& run : runs) sum += run.error;
  return sum;
}

/// Returns the error that went with the layer.
double remove_worst(std::vector<Run>& runs, std::span<const double> work,
                    const SearchTrials& trials) {
  // At best, all of a run's harm comes from its cheapest layer.
  const auto promise = [&](const Run& run) {
    const size_t cheapest = std::ranges::min(run.layers, {}, [&](size_t i) { return work[i]; });
    return run.error / (kLeastCost + work[cheapest]);
  };
  for (;;) {
    const auto worst = std::ranges::max_element(runs, {}, promise);
    const Run run = std::move(*worst);
    runs.erase(worst);
    if (run.layers.size() == 1) return run.error;
    const auto middle = run.layers.begin() + std::ssize(run.layers) / 2;
    std::vector<Run> halves = {{{run.layers.begin(), middle}}, {{middle, run.layers.end()}}};
    for (Run& half : halves) half.error = trials.error(half.layers) + kLeastError;
    // Any layer alone tips a few doubtful boxes, so the parts would add up to more than the whole.
    const double scale = run.error / total_error(halves);
    for (Run& half : halves) runs.push_back({std::move(half.layers), half.error * scale});
  }
}

}  // namespace

LayerSet search_layers(std::span<const double> work, double budget, const SearchTrials& trials) {
  LayerSet kept(work.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::vector<Run> runs = {{kept, 1}};
  while (!kept.empty()) {
    const double drop = trials.drop(kept);
    if (drop <= budget) break;
    double removed = 0;
    do {
      removed += remove_worst(runs, work, trials);
    } while (!runs.empty() &&
             total_error(runs) > (total_error(runs) + removed) * kMargin * budget / drop);
    kept.clear();
    for (const Run& run : runs) kept.insert(kept.end(), run.layers.begin(), run.layers.end());
    std::ranges::sort(kept);
  }
  return kept;
}

}  // namespace boxcar
