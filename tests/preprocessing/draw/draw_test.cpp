#include "preprocessing/draw/draw.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <vector>

#include "engine/masks/rle.h"

namespace boxcar {
namespace {

using Color = std::array<uint8_t, 3>;
constexpr Color kBackground = {9, 9, 9};

struct Row {
  Corners box;
  float score;
  int32_t label_id;
  std::string label;
};

/// `found` has the columns that a Row lacks.
Image drawn(Size size, const std::vector<Row>& rows, Detections found = {},
            const DetailSpec& details = {}) {
  Image image(size);
  std::memset(image.data(), kBackground[0], Image::bytes_for(size));
  const auto column = [&]<class T>(T Row::*member) {
    std::vector<T> values;
    values.reserve(rows.size());
    for (const Row& row : rows) values.push_back(row.*member);
    return values;
  };
  found.boxes = column(&Row::box);
  found.scores = column(&Row::score);
  found.label_ids = column(&Row::label_id);
  found.labels = column(&Row::label);
  draw_detections(image, found, details);
  return image;
}

Color at(const Image& image, int x, int y) {
  const uint8_t* pixel = image.row(y) + 3 * x;
  return {pixel[0], pixel[1], pixel[2]};
}

bool same(const Image& a, const Image& b) {
  return std::memcmp(a.data(), b.data(), Image::bytes_for(a.size())) == 0;
}

TEST(DrawBoxes, OutlinesEachBoxInItsLabelsColorAndLeavesTheInsideAlone) {
  const Image image = drawn(
      {200, 300}, {{{20, 50, 120, 150}, 0.9F, 1, "cat"}, {{150, 60, 280, 180}, 0.8F, 2, "dog"}});
  EXPECT_NE(at(image, 20, 100), kBackground);
  EXPECT_EQ(at(image, 120, 100), at(image, 20, 100));
  EXPECT_EQ(at(image, 70, 150), at(image, 20, 100));
  EXPECT_NE(at(image, 150, 100), kBackground);
  EXPECT_NE(at(image, 150, 100), at(image, 20, 100));
  EXPECT_EQ(at(image, 70, 100), kBackground);
  EXPECT_EQ(at(image, 135, 100), kBackground);
}

TEST(DrawBoxes, ShowsTheLabelAndTheScoreEvenAtTheTopRightCorner) {
  const auto corner = [](const char* label, float score) {
    return drawn({100, 200}, {{{195, 0, 200, 50}, score, 1, label}});
  };
  EXPECT_TRUE(same(corner("cat", 0.9F), corner("cat", 0.9F)));
  EXPECT_FALSE(same(corner("cat", 0.9F), corner("car", 0.9F)));
  EXPECT_FALSE(same(corner("cat", 0.9F), corner("cat", 0.91F)));
  EXPECT_TRUE(same(corner("café", 0.9F), corner("caf?", 0.9F)));
}

TEST(DrawBoxes, PutsTheBestBoxOnTop) {
  const Row best{{20, 50, 120, 90}, 0.9F, 1, "a"};
  const Row other{best.box, 0.5F, 2, "b"};
  EXPECT_EQ(at(drawn({100, 200}, {best, other}), 70, 90), at(drawn({100, 200}, {best}), 70, 90));
}

TEST(DrawBoxes, KeepsWildBoxesWithinATinyImage) {
  const Image image =
      drawn({1, 1}, {{{-1e30F, NAN, INFINITY, 1e30F}, 1, -7, std::string(9999, 'x')}});
  EXPECT_NE(at(image, 0, 0), kBackground);
}

TEST(DrawMasks, TintsEachPixelOnceByTheBestMaskThatHasIt) {
  constexpr Size kSize = {100, 200};
  const auto columns = [&](uint32_t from, uint32_t to) {
    return from_run_lengths(kSize, std::array{100 * from, 100 * (to - from), 100 * (200 - to)});
  };
  const std::vector<Row> rows = {{{0, 0, 9, 9}, 0.9F, 1, "a"}, {{0, 0, 9, 9}, 0.5F, 2, "b"}};
  const Image image = drawn(kSize, rows, {.masks = {columns(100, 140), columns(120, 160)}});
  EXPECT_EQ(at(image, 99, 99), kBackground);
  EXPECT_NE(at(image, 100, 0), kBackground);
  EXPECT_NE(at(image, 100, 0), at(drawn(kSize, {{{0, 0, 99, 99}, 1, 1, "a"}}), 50, 99));
  EXPECT_EQ(at(image, 139, 99), at(image, 100, 0));
  EXPECT_NE(at(image, 140, 0), at(image, 100, 0));
  EXPECT_EQ(at(image, 159, 99), at(image, 140, 0));
  EXPECT_EQ(at(image, 160, 0), kBackground);

  const Polygons first = {{100, 0, 140, 0, 140, 100, 100, 100}};
  const Polygons second = {{120, 0, 160, 0, 160, 100, 120, 100}};
  EXPECT_TRUE(same(image, drawn(kSize, rows, {.polygons = {first, second}})));
}

TEST(DrawKeypoints, JoinsThoseThatScoreEnough) {
  const Keypoints points = {{50, 50, 0.9F}, {150, 50, 0.9F}, {150, 90, 0.1F}, {NAN, 1e30F, 1}};
  const Image image = drawn({100, 200}, {{{0, 0, 9, 9}, 1, 1, ""}}, {.keypoints = {points}},
                            {.keypoints = 4, .skeleton = {{0, 1}, {1, 2}, {1, 9}}});
  EXPECT_NE(at(image, 100, 50), kBackground);
  EXPECT_NE(at(image, 150, 50), at(image, 100, 50));
  EXPECT_EQ(at(image, 150, 70), kBackground);
  EXPECT_EQ(at(image, 150, 90), kBackground);
}

TEST(DrawRotatedBoxes, TurnsClockwiseAndLeavesOutTheUprightBox) {
  const Image image = drawn({200, 200}, {{{50, 50, 150, 150}, 1, 1, ""}},
                            {.rotated_boxes = {{100, 100, 113, 28, 0.7854F}}});
  EXPECT_NE(at(image, 140, 140), kBackground);
  EXPECT_EQ(at(image, 60, 140), kBackground);
  EXPECT_EQ(at(image, 100, 150), kBackground);
}

}  // namespace
}  // namespace boxcar
