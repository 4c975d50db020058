#include "preprocessing/decode/raw_pixels.h"

#include <gtest/gtest.h>

#include <string>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

std::string rgb_of(const RawPixels& pixels) {
  const Image image = to_image(pixels);
  return {reinterpret_cast<const char*>(image.data()), Image::bytes_for(image.size())};
}

TEST(RawPixels, EachFormatBecomesRgb) {
  EXPECT_EQ(rgb_of({"abcdef", 2, 1, PixelFormat::kRgb}), "abcdef");
  EXPECT_EQ(rgb_of({"abcdef", 2, 1, PixelFormat::kBgr}), "cbafed");
  EXPECT_EQ(rgb_of({"ab", 1, 2, PixelFormat::kGray}), "aaabbb");
  EXPECT_EQ(checked_size({"abcdef", 2, 1}), (Size{1, 2}));
}

TEST(RawPixels, AStrideSkipsTheGapWhichTheLastRowMayLack) {
  EXPECT_EQ(rgb_of({"abc..def..", 1, 2, PixelFormat::kRgb, 5}), "abcdef");
  EXPECT_EQ(rgb_of({"abc..def", 1, 2, PixelFormat::kBgr, 5}), "cbafed");
}

TEST(RawPixels, NumbersThatDoNotFitTheBytesAreRefused) {
  const auto checking = [](RawPixels pixels) { return [pixels] { checked_size(pixels); }; };
  EXPECT_THAT(checking({"abcde", 2, 1}), FailsWith("take 6 bytes, but there are 5"));
  EXPECT_THAT(checking({"abcdefgh", 2, 1}), FailsWith("take 6 bytes, but there are 8"));
  EXPECT_THAT(checking({"", 0, 0}), FailsWith("need a width and a height"));
  EXPECT_THAT(checking({"abc", -1, -1}), FailsWith("need a width and a height"));
  EXPECT_THAT(checking({"abc", INT64_MAX, INT64_MAX}), FailsWith("pixels a side"));
  for (const int64_t stride : {int64_t{2}, int64_t{-3}, INT64_MAX}) {
    EXPECT_THAT(checking({"abcdef", 1, 2, PixelFormat::kRgb, stride}), FailsWith("stride is"));
  }
}

}  // namespace
}  // namespace boxcar
