#include "preprocessing/device/pixel_memory.h"

#include <gtest/gtest.h>

#include <vector>

namespace boxcar {
namespace {

TEST(PixelMemory, ItIsUsedAgainOnlyOnceEveryCopyIsGone) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "nothing is kept under AddressSanitizer";
#endif
  constexpr size_t kBytes = 3'000'000;
  Buffer first = allocate_pixels(kBytes);
  Buffer copy = first;
  first = {};
  const Buffer second = allocate_pixels(kBytes);
  EXPECT_NE(second.data(), copy.data());

  *copy.data() = std::byte{7};  // Fresh pages would hold 0.
  copy = {};
  const Buffer third = allocate_pixels(kBytes - 100);
  EXPECT_EQ(*third.data(), std::byte{7});
  EXPECT_EQ(third.size(), kBytes - 100);
}

TEST(PixelMemory, WhatIsKeptIsBounded) {
  std::vector<Buffer> many(10);
  for (Buffer& buffer : many) buffer = allocate_pixels(6'000'000);
  many.clear();
  EXPECT_LE(spare_pixel_bytes(), kMostSparePixelBytes);
}

}  // namespace
}  // namespace boxcar
