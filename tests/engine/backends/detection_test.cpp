#include <gmock/gmock.h>

#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

using testing::ElementsAre;

template <class T>
std::vector<T> list(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

class Detection : public AgainstReference {
 protected:
  /// Two images on three levels, with three anchors.
  std::vector<Tensor> heads() {
    return {Tensor::zeros({2, 3, 160, 224}), ints({2, 2}, {160, 200, 131, 224}),
            random.uniform({2, 15, 20, 28}), random.uniform({2, 15, 10, 14}),
            random.uniform({2, 15, 3, 4})};
  }

  Proposals proposals{
      .anchors = std::vector(
          3, std::vector<Box>{{-23, -11, 23, 11}, {-16, -16, 16, 16}, {-11, -23, 11, 23}})};
};

TEST_F(Detection, ProposalsWithMoreAndFewerThanAreAskedFor) {
  for (const int top : {1, 17, 100, 5000}) {
    proposals.pre_nms_top_n = top;
    proposals.post_nms_top_n = top == 100 ? 50 : 3 * top;
    EXPECT_GT(*check(proposals, heads())[2].as<int32_t>(), 0);
  }
}

TEST_F(Detection, ProposalsWithEqualLogitsAndValuesThatAreNoNumbers) {
  const std::vector<Tensor> inputs = heads();
  for (float& value : inputs[2].values<float>()) value = std::round(value * 2) / 2;
  for (float& value : inputs[3].values<float>()) {
    if (random.between(0, 9) == 0)
      value = std::array{NAN, INFINITY, -INFINITY}[random.between(0, 2)];
  }
  proposals.pre_nms_top_n = 200;
  EXPECT_GT(*check(proposals, inputs)[2].as<int32_t>(), 200);
}

TEST_F(Detection, NoProposalSurvivesInOneImageAndItsNeighbourKeepsItsOwn) {
  const std::vector<Tensor> inputs = heads();
  proposals.score_threshold = 0.05F;
  const int32_t before = check(proposals, inputs)[1].as<int32_t>()[1];
  for (size_t level = 2; level < inputs.size(); ++level) {
    std::fill_n(inputs[level].as<float>(), inputs[level].type.elements() / 2, -10.0F);
  }
  EXPECT_GT(before, 0);
  EXPECT_THAT(list<int32_t>(check(proposals, inputs)[1]), ElementsAre(0, before));
}

TEST_F(Detection, ProposalsWithTheirOwnStridesAndScalesAreRankedByLogit) {
  // One row of three cells, whose sigmoids all round to 1. The last cell's box is too narrow.
  const Proposals op{.anchors = {{{0, 0, 4, 4}}},
                     .score_threshold = -INFINITY,
                     .objectness = Activation::kNone,
                     .smallest_side = 3,
                     .coder = {{2, 2, 1, 1}},
                     .strides = {8}};
  const Tensor head = floats({1, 5, 1, 3}, {20, 30, 40, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  const std::vector<Tensor> found =
      check(op, {Tensor::zeros({1, 3, 8, 18}), ints({1, 2}, {8, 18}), head});
  EXPECT_THAT(list<int32_t>(found[1]), ElementsAre(2));
  EXPECT_THAT(std::vector(found[0].as<float>(), found[0].as<float>() + 8),
              ElementsAre(8, 0, 12, 4, 2, 0, 6, 4));
}

TEST_F(Detection, RoiAlignInBothModesOnEveryLevel) {
  for (const int64_t channels : {3, 150}) {
    for (const int ratio : {0, 2}) {
      const std::vector<Tensor> inputs = {
          random.boxes({20, 4}, 128), ints({3}, {9, 0, 8}), random.uniform({3, channels, 32, 28}),
          random.uniform({3, channels, 16, 14}), random.uniform({3, channels, 4, 4})};
      for (const bool aligned : {false, true}) {
        check(RoiAlign{{0.25F, 0.125F, 0.03125F}, 3, ratio, aligned, 48}, inputs, 1e-5F, 17);
      }
    }
  }
}

TEST_F(Detection, DecodeBoxesClampsGrowthAndClipsToEachImage) {
  for (const int64_t classes : {1, 4, 91}) {
    check(DecodeBoxes{{{10, 10, 5, 5}}},
          {random.boxes({60, 4}, 500), ints({3}, {50, 0, 7}),
           random.uniform({60, 4 * classes}, -30, 30), ints({3, 2}, {400, 500, 1, 1, 333, 250})},
          1e-5F, 57);
  }
}

TEST_F(Detection, NmsKeepsTheSameSurvivorsAmongEqualScores) {
  const Tensor scores = random.uniform({400, 5}, 0, 1);
  for (float& score : scores.values<float>()) score = std::round(score * 8) / 8;
  const std::vector<Tensor> inputs = {random.boxes({400, 5, 4}, 300), scores,
                                      ints({4}, {250, 0, 100, 30}),
                                      floats({4, 1}, {0, 0, 0.5F, 1})};
  for (const int capacity : {1, 33, 2000}) {
    for (const float overlap : {0.0F, 0.5F, 1.0F}) {
      const std::vector<Tensor> found = check(BatchedNms{overlap, capacity}, inputs, 0);
      EXPECT_THAT(list<int32_t>(found[3]), ElementsAre(testing::Gt(0), 0, testing::Gt(0), 0));
      check(NmsAcrossClasses{0.3F}, found, 0);
    }
  }
}

TEST_F(Detection, OfEqualScoresTheFirstSurvivesAndHugeBoxesDoNotOverflow) {
  const Tensor pair =
      floats({2, 2, 4}, {0, 0, 0, 0, 0, 0, 30000, 30000, 0, 0, 0, 0, 5, 5, 30000, 30000});
  const std::vector<Tensor> found = check(
      BatchedNms{0.5F, 2},
      {pair, floats({2, 2}, {0.1F, 0.9F, 0.1F, 0.9F}), ints({1}, {2}), floats({1, 1}, {0})}, 0);
  EXPECT_THAT(list<float>(found[0]), ElementsAre(0, 0, 30000, 30000, 0, 0, 0, 0));
}

TEST_F(Detection, WithTheBackgroundLastClassesMayShareABoxAndAnEmptyOneTakesAPlace) {
  const BatchedNms op{.capacity = 3, .smallest_side = 0, .background_last = true};
  const auto with = [&](const Tensor& boxes) {
    const Tensor scores = floats({2, 3}, {0.3F, 0.2F, 0.5F, 0.1F, 0.8F, 0.1F});
    return check(op, {boxes, scores, ints({1}, {2}), floats({1, 1}, {0})}, 0);
  };
  const std::vector<Tensor> shared = with(floats({2, 1, 4}, {1, 2, 3, 4, 5, 5, 5, 9}));
  EXPECT_THAT(list<float>(shared[0]), ElementsAre(1, 2, 3, 4, 1, 2, 3, 4, 0, 0, 0, 0));
  EXPECT_THAT(list<int32_t>(shared[2]), ElementsAre(0, 1, 0));
  EXPECT_THAT(list<int32_t>(shared[3]), ElementsAre(2));
  const std::vector<Tensor> own =
      with(floats({2, 2, 4}, {1, 2, 3, 4, 2, 3, 4, 5, 6, 6, 7, 7, 8, 8, 9, 9}));
  EXPECT_THAT(list<float>(own[0]), ElementsAre(8, 8, 9, 9, 1, 2, 3, 4, 2, 3, 4, 5));
}

TEST_F(Detection, QueriesAreNeitherSuppressedNorClippedAndIdZeroIsAClass) {
  const std::vector<Tensor> found =
      check(SelectBoxes{.classes = 2, .format = BoxFormat::kCxcywh, .fractions = true},
            {ints({1, 2}, {10, 20}), floats({1, 1}, {0.2F}),
             floats({1, 3, 4}, {0, 0.5F, 1, 1, 0, 0.5F, 1, 1, 0, 0, 0, 0}),
             floats({1, 3, 3}, {0.3F, 0.1F, 0.6F, 0.8F, 0.1F, 0.1F, 0.1F, 0.1F, 0.8F})},
            0);
  EXPECT_THAT(list<float>(found[0]), ElementsAre(-10, 0, 10, 10, -10, 0, 10, 10, 0, 0, 0, 0));
  EXPECT_THAT(list<float>(found[1]), ElementsAre(0.8F, 0.3F, 0));
  EXPECT_THAT(list<int32_t>(found[2]), ElementsAre(0, 0, 0));
  EXPECT_THAT(list<int32_t>(found[kDetectionSources]), ElementsAre(1, 0, 0));
}

TEST_F(Detection, SourcesGatherWhatBelongsToTheSurvivingRegions) {
  // The second image has rows 1 to 3. Row 2 covers row 1, and has both classes.
  const Tensor boxes = floats({4, 1, 4}, {0, 0, 9, 9, 0, 0, 9, 9, 0, 0, 9, 8, 20, 20, 30, 30});
  const Tensor scores = floats({4, 3}, {0.5F, 0, 0, 0.6F, 0, 0, 0.7F, 0.4F, 0, 0, 0.3F, 0});
  const Tensor angles = floats({4}, {10, 11, 12, 13});
  const auto angles_of = [&](const std::vector<Tensor>& found) {
    return list<float>(check(Gather{}, {angles, found[kDetectionSources]}, 0)[0]);
  };
  const std::vector<Tensor> found =
      check(BatchedNms{.capacity = 3, .background_last = true},
            {boxes, scores, ints({2}, {1, 3}), floats({2, 1}, {0, 0})}, 0);
  EXPECT_THAT(angles_of(found), ElementsAre(10, 10, 10, 12, 12, 13));
  EXPECT_THAT(angles_of(check(NmsAcrossClasses{}, found, 0)), ElementsAre(10, 10, 10, 12, 13, 10));
}

TEST_F(Detection, SourcesGatherEachImagesOwnRowsWhereABoxCountsForEachClass) {
  const Tensor boxes = random.boxes({2, 40, 4}, 100);
  const SelectBoxes op{.scoring = SelectBoxes::Scoring::kEachClass,
                       .classes = 3,
                       .nms_threshold = 0.5F,
                       .capacity = 20};
  const std::vector<Tensor> found =
      check(op,
            {ints({2, 2}, {100, 100, 100, 100}), floats({2, 1}, {0, 0}), boxes,
             random.uniform({2, 40, 3}, 0, 1)},
            0);
  ASSERT_THAT(list<int32_t>(found[3]), ElementsAre(20, 20));
  const Tensor rows = ints({2, 20, 1}, list<int32_t>(found[kDetectionSources]));
  EXPECT_TRUE(are_close(check(GatherNd{1}, {boxes, rows}, 0)[0], found[0], 0));
}

TEST_F(Detection, BestAnchorsPassTheirClassesThresholdsAndAreClipped) {
  // Two cells, 8 pixels apart, with one anchor and two classes. The best logit's class is barred.
  const BestAnchors op{.anchors = {{{0, 0, 4, 4}}}, .per_level = 3};
  const std::vector<Tensor> found = check(
      op, {Tensor::zeros({1, 3, 8, 16}), ints({1, 2}, {8, 11}), floats({1, 2}, {1, 0.4F}),
           floats({1, 2, 1, 2}, {9, 9, 0, 2}), floats({1, 4, 1, 2}, {0.5F, 0, 0, 0, 0, 0, 0, 0})});
  EXPECT_THAT(list<float>(found[0]), ElementsAre(8, 0, 11, 4, 2, 0, 6, 4, 0, 0, 0, 0));
  EXPECT_THAT(list<float>(found[1]), ElementsAre(testing::FloatEq(0.880797078F), 0.5F, 0));
  EXPECT_THAT(list<float>(found[2]), ElementsAre(1, 1, -1));
}

TEST_F(Detection, BestAnchorsOfALevelThatThreadsShareAreTheFirstAmongEquals) {
  const Tensor logits = random.uniform({1, 273, 60, 71}, -9, 1);
  for (float& logit : logits.values<float>()) logit = std::round(logit * 2048) / 2048;
  const BestAnchors op{.anchors = {proposals.anchors[0]}, .per_level = 300};
  const std::vector<Tensor> found =
      check_on_cpu({op,
                    {Tensor::zeros({1, 1, 480, 568}), ints({1, 2}, {480, 568}),
                     floats({1, 1}, {0.05F}), logits, random.uniform({1, 12, 60, 71})}});
  EXPECT_THAT(list<float>(found[2]), testing::Each(testing::Ge(0)));
}

}  // namespace
}  // namespace boxcar
