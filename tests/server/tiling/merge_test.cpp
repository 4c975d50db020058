#include "server/tiling/merge.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "engine/base/error.h"
#include "engine/masks/region.h"
#include "engine/masks/rle.h"
#include "engine/models/footprint.h"
#include "server/tiling/reduce_detections.h"
#include "server/tiling/tile_grid.h"

namespace boxcar {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using testing::UnorderedElementsAreArray;

constexpr Size kImage = {.height = 900, .width = 1300};

std::vector<TilePass> passes_for(const Tiling& tiling, Size image = kImage) {
  std::vector<TilePass> passes;
  for (const ImageRegion& tile : tile_grid(image, tiling, 1 << 20))
    passes.emplace_back().region = tile;
  return passes;
}

Mask filled(Size size, const Corners& box) {
  RunWriter writer(size);
  for (auto x = static_cast<int>(box[0]); x < static_cast<int>(box[2]); ++x)
    writer.add({x, static_cast<int>(box[1]), static_cast<int>(box[3])});
  return std::move(writer).finish();
}

void add_row(Detections& found, const Corners& box, float score = 0.5F, int label = 0) {
  found.boxes.push_back(box);
  found.scores.push_back(score);
  found.label_ids.push_back(label);
  found.labels.push_back(std::to_string(label));
}

/// What a perfect detector would say: each pass finds the part of the object that is in its view.
void show(std::vector<TilePass>& passes, const Corners& object, int label = 0) {
  for (TilePass& pass : passes) {
    const auto clip = [](float place, int origin, int length) {
      return std::clamp<float>(place - static_cast<float>(origin), 0, static_cast<float>(length));
    };
    const auto [x, y, size] = pass.region;
    const Corners part = {clip(object[0], x, size.width), clip(object[1], y, size.height),
                          clip(object[2], x, size.width), clip(object[3], y, size.height)};
    if (part[0] == part[2] || part[1] == part[3]) continue;
    add_row(pass.found, part, 0.5F, label);
    pass.found.masks.push_back(filled(size, part));
  }
}

TEST(TileGrid, CoversTheImageWithTilesOfOneSize) {
  std::vector<std::pair<int, int>> places;
  for (const ImageRegion& tile : tile_grid({700, 1300}, {640, 0.2F}, 6)) {
    EXPECT_EQ(tile.size, (Size{640, 640}));
    places.emplace_back(tile.x, tile.y);
  }
  using Place = std::pair<int, int>;
  EXPECT_THAT(places, ElementsAre(Place{0, 0}, Place{512, 0}, Place{660, 0}, Place{0, 60},
                                  Place{512, 60}, Place{660, 60}));
  EXPECT_EQ(tile_grid({1, 4000}, {640, 0.2F}, 100).back().size, (Size{1, 640}));
  EXPECT_THROW(tile_grid({700, 1300}, {640, 0.2F}, 5), Error);
}

TEST(Merge, GivesEachObjectOnceAndWholeWhereverTheSeamsFall) {
  std::mt19937 random(1);
  const auto between = [&](int least, int most) {
    return static_cast<float>(std::uniform_int_distribution(least, most)(random));
  };
  for (int round = 0; round < 200; ++round) {
    const Tiling tiling{200, std::array{0.0F, 0.1F, 0.2F, 0.5F}[round % 4]};
    std::vector<TilePass> passes = passes_for(tiling);
    if (round % 3 == 0) passes.emplace_back().region.size = kImage;
    // One in each quarter of the image, from much smaller than a tile to three times its size.
    std::vector<Corners> objects;
    for (const float left : {0.0F, 650.0F}) {
      for (const float top : {0.0F, 450.0F}) {
        const float x = left + between(0, 300);
        const float y = top + between(0, 200);
        objects.push_back({x, y, x + between(20, 330), y + between(20, 230)});
        show(passes, objects.back());
      }
    }
    const Detections merged = merge_passes(passes, {kImage, MaskFormat::kRle});
    ASSERT_THAT(merged.boxes, UnorderedElementsAreArray(objects)) << "round " << round;
    for (size_t i = 0; i < merged.size(); ++i)
      EXPECT_EQ(merged.masks[i].counts, filled(kImage, merged.boxes[i]).counts);
  }
}

TEST(Merge, KeepsASmallObjectInFrontOfALargeOneOfItsClass) {
  std::vector<TilePass> passes = passes_for({640, 0.2F});
  const std::vector<Corners> objects = {{530, 100, 620, 400}, {550, 250, 600, 390}};
  for (const Corners& object : objects) show(passes, object);
  EXPECT_THAT(merge_passes(passes, {kImage}).boxes, UnorderedElementsAreArray(objects));
}

TEST(Merge, KeepsClassesApartAndTheBestFirst) {
  std::vector<TilePass> passes = passes_for({640, 0.2F});
  add_row(passes[0].found, {530, 10, 600, 90}, 0.3F, 1);
  add_row(passes[1].found, {18, 10, 88, 90}, 0.9F, 2);
  add_row(passes[1].found, {20, 10, 88, 90}, 0.6F, 1);
  std::vector<TilePass> again = passes;
  const Detections merged = merge_passes(passes, {kImage});
  EXPECT_THAT(merged.labels, ElementsAre("2", "1"));
  EXPECT_THAT(merged.scores, ElementsAre(0.9F, 0.6F));
  EXPECT_THAT(merge_passes(again, {.image = kImage, .most_detections = 1}).labels,
              ElementsAre("2"));
}

TEST(Merge, TakesEachKeypointFromThePieceThatIsSurestOfIt) {
  std::vector<TilePass> passes = passes_for({640, 0.2F}, {640, 1152});
  show(passes, {400, 100, 800, 300});
  passes[0].found.keypoints = {{{410, 200, 0.9F}, {639, 200, 0.1F}}};
  passes[1].found.keypoints = {{{0, 200, 0.2F}, {278, 210, 0.8F}}};
  EXPECT_THAT(merge_passes(passes, {{640, 1152}}).keypoints,
              ElementsAre(Keypoints{{410, 200, 0.9F}, {790, 210, 0.8F}}));
}

void add_rotated(TilePass& pass, RotatedBox box) {
  box[0] -= static_cast<float>(pass.region.x);
  add_row(pass.found, upright_around(box));
  pass.found.rotated_boxes.push_back(box);
}

TEST(Merge, TellsRotatedNeighboursApartThoughTheirUprightBoxesAgree) {
  constexpr float kDiagonal = std::numbers::pi_v<float> / 4;
  std::vector<TilePass> passes = passes_for({640, 0.2F}, {640, 1152});
  add_rotated(passes[0], {570, 300, 100, 8, kDiagonal});
  add_rotated(passes[1], {578, 292, 100, 8, kDiagonal});
  add_rotated(passes[0], {570, 100, 100, 8, kDiagonal});
  add_rotated(passes[1], {571, 101, 100, 8, kDiagonal});
  EXPECT_EQ(merge_passes(passes, {{640, 1152}}).size(), 3);
}

TEST(Merge, JoinsThePiecesOfARotatedBox) {
  constexpr float kAngle = 0.3F;
  const auto stretch = [&](float from, float to) {
    const float middle = (from + to) / 2;
    return RotatedBox{576 + middle * std::cos(kAngle), 300 + middle * std::sin(kAngle), to - from,
                      30, kAngle};
  };
  std::vector<TilePass> passes = passes_for({640, 0.2F}, {640, 1152});
  add_rotated(passes[0], stretch(-200, 67));
  add_rotated(passes[1], stretch(-67, 200));
  const Detections merged = merge_passes(passes, {{640, 1152}});
  ASSERT_EQ(merged.size(), 1);
  EXPECT_THAT(merged.rotated_boxes[0], Pointwise(FloatNear(0.01F), stretch(-200, 200)));
  EXPECT_EQ(merged.boxes[0], upright_around(merged.rotated_boxes[0]));
}

TEST(Merge, EnlargesWhatAReducedPassFoundAndReducingUndoesThat) {
  constexpr Size kOdd = {.height = 901, .width = 1301};
  std::vector<TilePass> passes = passes_for({640, 0.2F}, kOdd);
  TilePass& whole = passes.emplace_back();
  whole = {.region = {.size = kOdd}, .reduction = 4};
  const Corners seen = {100, 50, 326, 226};
  const Mask seen_mask = filled(whole.seen_size(), seen);
  add_row(whole.found, seen);
  whole.found.masks = {seen_mask};

  const Detections merged = merge_passes(passes, {kOdd, MaskFormat::kRle});
  ASSERT_THAT(merged.boxes, ElementsAre(Corners{400, 200, 1301, 901}));
  EXPECT_EQ(merged.masks[0].counts, filled(kOdd, merged.boxes[0]).counts);
  const Detections reduced = reduce_detections(merged, 4);
  EXPECT_THAT(reduced.boxes[0], Pointwise(FloatNear(1), seen));
  EXPECT_EQ(reduced.masks[0].counts, seen_mask.counts);
}

TEST(Merge, RefusesMasksThatPassTheirReservation) {
  std::vector<TilePass> passes = passes_for({640, 0.2F});
  show(passes, {10, 10, 1200, 800});
  EXPECT_THROW(merge_passes(passes, {kImage, MaskFormat::kPolygons, 0, 1000}), Error);
}

TEST(Footprint, MeasuresWhatTwoBoxesShare) {
  const Footprint square(Corners{-1, -1, 1, 1});
  const Footprint turned(RotatedBox{0, 0, 2, 2, std::numbers::pi_v<float> / 4});
  EXPECT_NEAR(square.within(turned).area(), 8 * (std::numbers::sqrt2 - 1), 1e-6);
  EXPECT_EQ(square.within(Footprint(Corners{2, 2, 3, 3})).area(), 0);
  EXPECT_EQ(square.within(Footprint(Corners{0, 0, 0, 1})).area(), 0);
}

}  // namespace
}  // namespace boxcar
