#include <atomic>
#include <thread>

#include "tests/preprocessing/decode/strips/strip_files.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

int mean_of_square(const Image& image, int left, int top, int side, int channel) {
  int sum = 0;
  int count = 0;
  for (int y = top; y < std::min(top + side, image.size().height); ++y) {
    for (int x = left; x < std::min(left + side, image.size().width); ++x, ++count) {
      sum += image.row(y)[3 * x + channel];
    }
  }
  return (sum + count / 2) / count;
}

/// A TIFF that has the tags of `kind`, and a few bytes for its first block.
void write_hollow_tiff(const StripFile& file, const TiffKind& kind) {
  TIFF* tiff = TIFFOpen(file.path.c_str(), "w8");
  describe_tiff_page(tiff, kind, kind.size);
  std::string bytes(100, 'x');
  (kind.tile > 0 ? TIFFWriteRawTile : TIFFWriteRawStrip)(tiff, 0, bytes.data(), 100);
  TIFFClose(tiff);
}

TEST(StripImage, TheOverviewsSquaresStartAtTheUprightCorner) {
  const StripFile file;
  for (const Size size : {Size{8200, 7}, Size{20, 8200}}) {
    for (int orientation = 1; orientation <= 8; ++orientation) {
      write_tiff_kind(file, {.size = size, .orientation = orientation});
      const Image whole = decode_image(file.bytes());
      StripImage strips(file.path, {});
      ASSERT_EQ(strips.reduction(), 3);
      const Image overview = strips.overview();
      ASSERT_EQ(overview.size(),
                (Size{(whole.size().height + 2) / 3, (whole.size().width + 2) / 3}));
      ASSERT_EQ(overview.size(), strips.overview_size());
      int wrong = 0;
      for (int y = 0; y < overview.size().height; ++y) {
        for (int i = 0; i < 3 * overview.size().width; ++i) {
          if (overview.row(y)[i] != mean_of_square(whole, i / 3 * 3, 3 * y, 3, i % 3)) ++wrong;
        }
      }
      EXPECT_EQ(wrong, 0) << orientation;
    }
  }
}

TEST(StripImage, TheLargestSquaresSumsDoNotOverflow) {
  const StripFile file;
  const TiffKind kind{.size = {kMaxImageSide, 257},
                      .photometric = PHOTOMETRIC_MINISWHITE,
                      .samples = 1,
                      .bits = 1,
                      .compression = COMPRESSION_PACKBITS,
                      .strip_rows = 64};
  TIFF* tiff = TIFFOpen(file.path.c_str(), "w");
  describe_tiff_page(tiff, kind, kind.size);
  std::vector<uint8_t> zeros(TIFFStripSize(tiff));
  for (uint32_t strip = 0; strip < TIFFNumberOfStrips(tiff); ++strip) {
    TIFFWriteEncodedStrip(tiff, strip, zeros.data(), TIFFStripSize(tiff));
  }
  TIFFClose(tiff);
  const Image overview = StripImage(file.path, {}).overview();
  ASSERT_EQ(overview.size(), (Size{4096, 2}));
  const size_t bytes = Image::bytes_for(overview.size());
  EXPECT_EQ(static_cast<size_t>(std::count(overview.data(), overview.data() + bytes, 255)), bytes);
}

TEST(StripImage, ThreadsTakeRegionsOutOfOrderWhileOneAsksForTheOverview) {
  const StripFile file;
  write_jpeg_kind(file, {.size = {500, 300}, .orientation = 7});
  const Image whole = decode_image(file.bytes());
  for (int round = 0; round < 10; ++round) {
    StripImage strips(file.path, {});
    const std::vector<ImageRegion> regions = strips.plan(covering_regions(whole.size(), 40, 25));
    ASSERT_EQ(regions.size() % 4, 0U);
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> threads(5);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t turn = next++; turn < regions.size(); turn = next++) {
          EXPECT_TRUE(is_region_of(strips.take(turn ^ 3U), regions[turn ^ 3U], whole));
        }
      });
    }
    if (round % 2 == 1) threads.clear();
    EXPECT_TRUE(is_region_of(strips.overview(), {0, 0, whole.size()}, whole));
  }
}

TEST(StripImage, RegionsAreOrderedByStoredRowSoThatFewRowsAreKept) {
  const StripFile file;
  for (int orientation = 1; orientation <= 8; ++orientation) {
    write_hollow_tiff(file, {.size = {20'000, 20'000}, .tile = 256, .orientation = orientation});
    StripImage strips(file.path, {});
    const size_t count = strips.plan(covering_regions(strips.size(), 640, 512)).size();
    EXPECT_LT(strips.most_bytes(8), 250'000'000U) << orientation;
    EXPECT_GT(strips.most_bytes(count), Image::bytes_for(strips.size()));
  }
}

TEST(StripImage, ARegionIsWithinTheImageAndIsTakenOnce) {
  const StripFile file;
  write_jpeg_kind(file, {});
  StripImage strips(file.path, {});
  EXPECT_THAT([&] { strips.plan({{70, 0, {10, 10}}}); }, FailsWith("is not within"));
  strips.plan({{0, 0, {10, 10}}});
  strips.take(0);
  EXPECT_THAT([&] { strips.take(0); }, FailsWith("has been taken"));
  EXPECT_THAT([&] { strips.take(1); }, FailsWith("was not planned"));
}

TEST(StripImage, WhatCannotBeReadInStripsIsRefusedWithTheCure) {
  const StripFile file;
  const auto expect_refusal = [&](Size size, const char* cause, const char* command) {
    EXPECT_EQ(read_image_size(file.path, {}), size);
    EXPECT_THAT(
        [&] { const StripImage strips(file.path, {}); },
        Throws<Error>(AllOf(Property(&Error::code, Code::kTooLarge),
                            Property(&Error::what, AllOf(HasSubstr(cause), HasSubstr(command),
                                                         HasSubstr("--max-image-pixels"))))));
  };
  write_jpeg_kind(file, {.progressive = true});
  expect_refusal({101, 75}, "progressive", "jpegtran");
  write_png_kind(file, {.interlaced = true});
  expect_refusal({101, 75}, "interlaced", "vips tiffsave");
  const Size huge{20'000, 20'000};
  write_hollow_tiff(
      file, {.size = huge, .compression = COMPRESSION_LZW, .planar = true, .strip_rows = 20'000});
  expect_refusal(huge, "strips or tiles are so large", "vips tiffsave");
  write_hollow_tiff(file, {.size = huge, .tile = 16'384});
  expect_refusal(huge, "strips or tiles are so large", "vips tiffsave");
  write_hollow_tiff(file, {.size = {4096, kMaxImageSide}, .tile = 1024});
  expect_refusal({4096, kMaxImageSide}, "strips or tiles are so large", "vips tiffsave");

  file.write(
      std::string("BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\x20\x4E\0\0\x20\x4E\0\0\1\0\x18\0", 30));
  std::filesystem::resize_file(file.path, 54 + Image::bytes_for(huge));
  expect_refusal(huge, "BMP", "vips tiffsave");
}

TEST(StripImage, AFileThatIsMissingOrNoImageIsAnError) {
  const StripFile file;
  const auto read = [&] { read_image_size(file.path, {}); };
  EXPECT_THAT(read, FailsWith("No such file"));
  file.write("");
  EXPECT_THAT(read, FailsWith("empty"));
  file.write("hello");
  EXPECT_THAT(read, FailsWith("unknown image format"));
  EXPECT_THAT([] { read_image_size(::testing::TempDir(), {}); }, FailsWith("not a regular file"));
}

TEST(StripImage, ATileThatWasNeverWrittenIsAnError) {
  const StripFile file;
  TIFF* tiff = TIFFOpen(file.path.c_str(), "w");
  describe_tiff_page(tiff, {.tile = 16}, {16, 32});
  std::vector<uint8_t> pixels(TIFFTileSize(tiff));
  TIFFWriteEncodedTile(tiff, 0, pixels.data(), TIFFTileSize(tiff));
  TIFFClose(tiff);
  EXPECT_THAT([&] { StripImage(file.path, {}).overview(); }, FailsWith("tile 1 has only 0 bytes"));
}

TEST(StripImage, OnceAFileProvesCutOffEveryCallFailsAlike) {
  const StripFile file;
  for (int kind = 0; kind < 4; ++kind) {
    if (kind == 0) write_jpeg_kind(file, {});
    if (kind == 1) write_png_kind(file, {});
    if (kind == 2) write_tiff_kind(file, {.compression = COMPRESSION_LZW, .tile = 16});
    if (kind == 3) write_tiff_kind(file, {.strip_rows = 80});
    // A TIFF's header is at its end, so it is cut after it has been opened.
    const auto cut = [&] { std::filesystem::resize_file(file.path, file.bytes().size() * 2 / 3); };
    if (kind < 2) cut();
    StripImage strips(file.path, {});
    if (kind >= 2) cut();
    const size_t count = strips.plan(covering_regions(strips.size(), 16, 16)).size();
    strips.take(0);
    std::string message;
    try {
      strips.take(count - 1);
    } catch (const Error& error) {
      message = error.what();
    }
    EXPECT_THAT(message, AllOf(HasSubstr("cut off"), HasSubstr("a whole, sound copy"))) << kind;
    EXPECT_THAT([&] { strips.take(1); }, FailsWith(message));
    EXPECT_THAT([&] { strips.overview(); }, FailsWith(message));
  }
}

TEST(StripImage, ADamagedFileIsAnErrorOrTheImageThatDecodingItWholeGives) {
  const StripFile file;
  std::minstd_rand random(1);
  for (int kind = 0; kind < 6; ++kind) {
    if (kind == 0) write_jpeg_kind(file, {});
    if (kind == 1) write_png_kind(file, {});
    if (kind == 2)
      write_tiff_kind(
          file, {.photometric = PHOTOMETRIC_YCBCR, .compression = COMPRESSION_JPEG, .tile = 32});
    if (kind == 3) write_tiff_kind(file, {.compression = COMPRESSION_LZW, .strip_rows = 80});
    if (kind == 4) write_tiff_kind(file, {.bits = 16, .planar = true, .strip_rows = 80});
    if (kind == 5)
      write_tiff_kind(
          file, {.photometric = PHOTOMETRIC_MINISBLACK, .samples = 1, .bits = 4, .strip_rows = 80});
    const std::string good = file.bytes();
    int refused = 0;
    for (int round = 0; round < 300; ++round) {
      std::string bytes = good;
      // Headers are at the front, but a TIFF's is at the back.
      const size_t at = random() % (kind == 2 ? 900 : 200);
      bytes[kind < 2 ? at : bytes.size() - 1 - at] = static_cast<char>(random() >> 8U);
      file.write(bytes);
      Image overview;
      try {
        StripImage strips(file.path, {});
        if (strips.reduction() > 1) continue;
        overview = strips.overview();
      } catch (const Error& error) {
        EXPECT_NE(error.code(), Code::kInternal);
        ++refused;
        continue;
      }
      const Image whole = decode_image(bytes);
      EXPECT_TRUE(is_region_of(overview, {0, 0, whole.size()}, whole)) << kind << ' ' << at;
    }
    EXPECT_GT(refused, 10) << kind;
  }
}

}  // namespace
}  // namespace boxcar
