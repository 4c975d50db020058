#include "preprocessing/draw/draw.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <vector>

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

Image drawn(Size size, const std::vector<Row>& rows) {
  Image image(size);
  std::memset(image.data(), kBackground[0], Image::bytes_for(size));
  const auto column = [&]<class T>(T Row::*member) {
    std::vector<T> values;
    values.reserve(rows.size());
    for (const Row& row : rows) values.push_back(row.*member);
    return values;
  };
  draw_boxes(image, column(&Row::box), column(&Row::score), column(&Row::label_id),
             column(&Row::label));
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

}  // namespace
}  // namespace boxcar
