#include "engine/quantize/search.h"

#include <gmock/gmock.h>

#include "engine/quantize/agreement.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

/// Layers whose harms add up.
struct Search {
  LayerSet run(double budget) {
    const auto sum = [this](const LayerSet& set) {
      ++trials;
      double total = 0;
      for (const size_t index : set) total += harm[index];
      return total;
    };
    const auto drop = [&](const LayerSet& set) { return sum(last_judged = set); };
    return search_layers(work, budget, {drop, sum});
  }

  std::vector<double> harm = std::vector<double>(64, 0.005);
  std::vector<double> work = std::vector<double>(64, 1.0 / 64);
  LayerSet last_judged;
  int trials = 0;
};

TEST(LayerSearch, TriesOnceIfTheBudgetIsMet) {
  Search search;
  EXPECT_EQ(search.run(1).size(), 64);
  EXPECT_EQ(search.trials, 1);
}

TEST(LayerSearch, FindsTheSensitiveLayersWithoutTryingEach) {
  Search search;
  search.harm[7] = 3;
  search.harm[40] = 2;
  const LayerSet kept = search.run(1);
  EXPECT_EQ(kept.size(), 62);
  EXPECT_THAT(kept, testing::Each(testing::Not(testing::AnyOf(7, 40))));
  EXPECT_EQ(kept, search.last_judged);
  EXPECT_LT(search.trials, 32);
}

TEST(LayerSearch, GivesUpTheCheaperOfTwoEquallyHarmfulLayers) {
  Search search{.harm = {0.7, 0.7}, .work = {0.9, 0.1}};
  EXPECT_EQ(search.run(1), LayerSet{0});
  EXPECT_EQ(search.run(0.5), LayerSet{});
}

/// Ten photos of five sure boxes, each `shift` of its width to the right.
DetectionsByPhoto boxes(float shift) {
  DetectionsByPhoto findings(10);
  for (Detections& found : findings) {
    for (int i = 0; i < 5; ++i) {
      const float left = 100 * (2 * static_cast<float>(i) + shift);
      found.boxes.push_back({left, 0, left + 100, 100});
      found.scores.push_back(0.99F - 0.01F * static_cast<float>(i));
      found.label_ids.push_back(i % 2);
    }
  }
  return findings;
}

TEST(DropEstimate, GrowsWithTheHarmAndNeedsSomethingToJudgeBy) {
  const DropEstimate estimate(boxes(0), {boxes(0)});
  EXPECT_EQ(estimate.of(boxes(0)), 0);
  EXPECT_LT(estimate.of(boxes(0.003F)), 1);
  EXPECT_GT(estimate.of(boxes(0.1F)), 10);
  EXPECT_GT(estimate.of(DetectionsByPhoto(10)), 50);
  EXPECT_THAT([] { DropEstimate(DetectionsByPhoto(4), {DetectionsByPhoto(4)}); },
              FailsWith("next to nothing"));
}

TEST(Agreement, CountsBoxesByTheirScores) {
  EXPECT_NEAR(compare(boxes(0), boxes(0.1F)).mean_iou, 0.9 / 1.1, 1e-5);
  DetectionsByPhoto fewer = boxes(0);
  fewer[0] = {};
  EXPECT_NEAR(compare(boxes(0), fewer).matched, 0.9, 1e-5);
}

}  // namespace
}  // namespace boxcar
