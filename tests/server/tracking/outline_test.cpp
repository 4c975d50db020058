#include "server/tracking/outline.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace boxcar {
namespace {

Outline outline_of(const RotatedBox& box) {
  Detections found;
  found.boxes = {{0, 0, 1, 1}};
  found.rotated_boxes = {box};
  return Outline::of(found, 0).value();
}

bool holds(const RotatedBox& box, float x, float y) {
  const auto& [cx, cy, length, breadth, angle] = box;
  return std::abs((x - cx) * std::cos(angle) + (y - cy) * std::sin(angle)) < length / 2 &&
         std::abs((y - cy) * std::cos(angle) - (x - cx) * std::sin(angle)) < breadth / 2;
}

TEST(Outline, RotatedBoxesOverlapAsACountOfPointsSays) {
  std::mt19937 random(2);
  const auto between = [&](float low, float high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const auto any_box = [&] {
    return RotatedBox{between(80, 120), between(80, 120), between(30, 110), between(20, 60),
                      between(-4, 4)};
  };
  for (int trial = 0; trial < 30; ++trial) {
    const RotatedBox a = any_box();
    const RotatedBox b = any_box();
    double both = 0;
    double either = 0;
    for (int y = 0; y < 200; ++y) {
      for (int x = 0; x < 200; ++x) {
        // Points in straight lines would miscount a box that is nearly upright.
        const float across = x + between(0, 1);
        const float down = y + between(0, 1);
        const int count = (holds(a, across, down) ? 1 : 0) + (holds(b, across, down) ? 1 : 0);
        both += count == 2 ? 1 : 0;
        either += count > 0 ? 1 : 0;
      }
    }
    EXPECT_NEAR(overlap_of(outline_of(a), outline_of(b)), both / either, 0.01);
    EXPECT_NEAR(overlap_of(outline_of(a), outline_of(a)), 1, 1e-4);
  }
}

TEST(Outline, UprightBoxesOverlapByTheirAreas) {
  const Outline square{5, 5, 10, 10};
  EXPECT_FLOAT_EQ(overlap_of(square, {10, 5, 10, 10}), 1.0F / 3);
  EXPECT_FLOAT_EQ(overlap_of(square, {4, 6, 5, 2}), 0.1F);
  EXPECT_FLOAT_EQ(overlap_of(square, {16, 16, 10, 10}), 0);
  EXPECT_FLOAT_EQ(likeness_of(square, {16, 16, 10, 5}), 0.5F);
}

}  // namespace
}  // namespace boxcar
