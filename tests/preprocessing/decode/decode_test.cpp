// Pixels are compared with Pillow's in test_formats.py. These run under the sanitizers too.
#include "preprocessing/decode/decode.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "engine/base/error.h"
#include "preprocessing/decode/orientation.h"
#include "tests/support/image_files.h"

namespace boxcar {
namespace {

Image counting(Size size) {
  Image image(size);
  std::iota(image.data(), image.data() + Image::bytes_for(size), uint8_t{0});
  return image;
}

bool same(const Image& a, const Image& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), Image::bytes_for(a.size())) == 0;
}

TEST(Decode, KnowsImagesByTheirExtensionInEitherCase) {
  for (const char* name : {"a.jpg", "b.JPEG", "c.d.Png", "e.heic", "f.tif"}) {
    EXPECT_TRUE(has_image_extension(name)) << name;
  }
  for (const char* name : {"", "jpg", "a.jpg.txt", "a.json"}) {
    EXPECT_FALSE(has_image_extension(name)) << name;
  }
}

TEST(Decode, EachOrientationIsUndoneByItsOpposite) {
  const Image image = counting({65, 131});
  for (int orientation = 2; orientation <= 8; ++orientation) {
    const int opposite = orientation == 6 ? 8 : orientation == 8 ? 6 : orientation;
    const Image turned = make_upright(image, orientation);
    EXPECT_FALSE(same(turned, image));
    EXPECT_TRUE(same(make_upright(turned, opposite), image)) << orientation;
  }
}

TEST(Decode, ADamagedFileIsAnErrorOrAnImageOfTheSizeInItsHeader) {
  const Image image = counting({19, 23});
  EXPECT_TRUE(same(decode_image(encode_png(image)), image));
  std::mt19937 random(1);
  for (const std::string& good : {encode_png(image), encode_jpeg(image)}) {
    int refused = 0;
    for (int round = 0; round < 500; ++round) {
      // No longer than the file, so that a read past its end shows.
      std::vector<char> file(good.begin(), good.end() - (round % 2) * (random() % 100));
      file[random() % file.size()] = static_cast<char>(random());
      try {
        const ImageHeader header = read_image_header({file.data(), file.size()});
        if (header.decode_bytes > size_t{20} << 20U) continue;
        EXPECT_EQ(decode_image({file.data(), file.size()}).size(), header.size);
      } catch (const Error& error) {
        EXPECT_NE(error.code(), Code::kInternal);
        ++refused;
      }
    }
    EXPECT_GT(refused, 100);
  }
}

}  // namespace
}  // namespace boxcar
