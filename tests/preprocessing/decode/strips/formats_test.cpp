// Each kind of file gives in strips what decode_image() gives, which test_formats.py compares with
// Pillow.
#include "engine/base/text.h"
#include "tests/preprocessing/decode/strips/strip_files.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

void expect_like_whole(const StripFile& file, const DecodeOptions& options = {}) {
  const Image whole = decode_image(file.bytes(), options);
  EXPECT_EQ(read_image_size(file.path, options), whole.size());
  StripImage strips(file.path, options);
  ASSERT_EQ(strips.size(), whole.size());
  const std::vector<ImageRegion> regions = strips.plan(covering_regions(whole.size(), 40, 31));
  for (size_t i = 0; i < regions.size(); ++i) {
    ASSERT_TRUE(is_region_of(strips.take(i), regions[i], whole)) << "region " << i;
  }
  EXPECT_EQ(strips.reduction(), 1);
  EXPECT_TRUE(is_region_of(strips.overview(), {0, 0, whole.size()}, whole));
}

/// As tiles, as short strips, as tall strips and as one strip.
void expect_every_layout_like_whole(TiffKind kind, const DecodeOptions& options = {}) {
  const StripFile file;
  for (const auto& [tile, strip_rows] : {std::pair(32, 0), {0, 16}, {0, 48}, {0, 80}, {0, 150}}) {
    SCOPED_TRACE(cat("photometric ", kind.photometric, ", ", kind.samples, " samples of ",
                     kind.bits, " bits, compression ", kind.compression, ", planar ", kind.planar,
                     ", tile ", tile, ", strip ", strip_rows));
    kind.tile = tile;
    kind.strip_rows = strip_rows;
    write_tiff_kind(file, kind);
    expect_like_whole(file, options);
  }
}

TEST(StripFormats, JpegsOfEverySubsamplingAndColourSpace) {
  const StripFile file;
  for (const J_COLOR_SPACE space : {JCS_YCbCr, JCS_GRAYSCALE, JCS_RGB, JCS_CMYK, JCS_YCCK}) {
    for (const auto& [across, down] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}}) {
      SCOPED_TRACE(cat("space ", static_cast<int>(space), ", ", across, 'x', down));
      write_jpeg_kind(file, {.space = space, .across = across, .down = down});
      expect_like_whole(file);
      expect_like_whole(file, {.prefer_grey = true});
    }
  }
}

TEST(StripFormats, JpegsThatAreLongerThanTheBuffer) {
  const StripFile file;
  for (const JpegKind& kind : {JpegKind{.size = {600, 700}, .restart_rows = 1},
                               JpegKind{.size = {600, 700}, .arithmetic = true},
                               JpegKind{.orientation = 6, .long_segments = 11}}) {
    write_jpeg_kind(file, kind);
    ASSERT_GT(file.bytes().size(), 200'000U);
    expect_like_whole(file);
  }
  EXPECT_EQ(read_image_size(file.path, {}), (Size{75, 101}));
}

TEST(StripFormats, AJpegThatLacksOnlyItsEndMarker) {
  const StripFile file;
  write_jpeg_kind(file, {});
  std::filesystem::resize_file(file.path, file.bytes().size() - 2);
  expect_like_whole(file);
}

TEST(StripFormats, AllEightOrientationsAreAppliedOrIgnored) {
  const StripFile file;
  for (int orientation = 1; orientation <= 8; ++orientation) {
    for (const bool upright : {true, false}) {
      SCOPED_TRACE(orientation);
      write_jpeg_kind(file, {.orientation = orientation});
      expect_like_whole(file, {upright});
      write_png_kind(file, {.orientation = orientation});
      expect_like_whole(file, {upright});
      EXPECT_EQ(read_image_size(file.path, {upright}).width,
                upright && orientation >= 5 ? 101 : 75);
    }
    expect_every_layout_like_whole({.orientation = orientation});
    expect_every_layout_like_whole(
        {.photometric = PHOTOMETRIC_PALETTE, .samples = 1, .orientation = orientation});
  }
}

TEST(StripFormats, TiffsOfEveryCompression) {
  for (const int compression :
       {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE, COMPRESSION_PACKBITS,
        COMPRESSION_JPEG, COMPRESSION_ZSTD, COMPRESSION_LZMA, COMPRESSION_LERC, COMPRESSION_WEBP}) {
    if (TIFFIsCODECConfigured(compression) == 0) continue;
    expect_every_layout_like_whole({.compression = compression});
    if (compression == COMPRESSION_WEBP) continue;
    expect_every_layout_like_whole({.compression = compression, .planar = true});
  }
  expect_every_layout_like_whole({.compression = COMPRESSION_LZW, .predictor = true});
  expect_every_layout_like_whole({.photometric = PHOTOMETRIC_MINISWHITE,
                                  .samples = 1,
                                  .bits = 1,
                                  .compression = COMPRESSION_CCITTFAX4});
}

TEST(StripFormats, TiffsOfEveryKindOfSample) {
  for (const int compression : {COMPRESSION_NONE, COMPRESSION_LZW}) {
    for (TiffKind kind :
         std::vector<TiffKind>{{.photometric = PHOTOMETRIC_MINISBLACK, .samples = 1},
                               {.photometric = PHOTOMETRIC_MINISWHITE, .samples = 1, .bits = 4},
                               {.photometric = PHOTOMETRIC_PALETTE, .samples = 1, .bits = 2},
                               {.photometric = PHOTOMETRIC_SEPARATED, .samples = 4},
                               {.photometric = PHOTOMETRIC_YCBCR},
                               {.photometric = PHOTOMETRIC_CIELAB},
                               {.samples = 4, .extra = EXTRASAMPLE_ASSOCALPHA},
                               {.bits = 12},
                               {.bits = 16, .mode = "wb"},
                               {.bits = 16, .planar = true, .mode = "w8b"}}) {
      kind.compression = compression;
      expect_every_layout_like_whole(kind);
    }
  }
}

TEST(StripFormats, ASlidesPyramidGivesItsFirstPage) {
  expect_every_layout_like_whole({.photometric = PHOTOMETRIC_YCBCR,
                                  .compression = COMPRESSION_JPEG,
                                  .mode = "w8",
                                  .pages = 3,
                                  .pyramid = true});
}

TEST(StripFormats, PngsOfEveryColourType) {
  const StripFile file;
  for (const auto& [colour, bits] : {std::pair(PNG_COLOR_TYPE_GRAY, 1),
                                     {PNG_COLOR_TYPE_GRAY, 16},
                                     {PNG_COLOR_TYPE_GRAY_ALPHA, 8},
                                     {PNG_COLOR_TYPE_PALETTE, 4},
                                     {PNG_COLOR_TYPE_RGB, 8},
                                     {PNG_COLOR_TYPE_RGBA, 16}}) {
    write_png_kind(file, {.colour = colour, .bits = bits});
    expect_like_whole(file);
    expect_like_whole(file, {.prefer_grey = true});
  }
}

TEST(StripFormats, SixteenBitsAreScaledByTheWholeImagesValues) {
  const StripFile file;
  write_png_kind(file, {.bits = 16, .used_bits = 12, .declared_bits = 12});
  expect_like_whole(file);
  expect_every_layout_like_whole({.bits = 16, .used_bits = 12, .declared_bits = 12});
  expect_every_layout_like_whole({.bits = 16, .used_bits = 12}, {.image_bits = 12});
  expect_every_layout_like_whole({.bits = 16, .used_bits = 11}, {.fit_unknown_bits = true});
  // Only the last rows show that all 16 are in use.
  expect_every_layout_like_whole({.bits = 16, .used_bits = 12, .last_block_bits = 16});
  expect_every_layout_like_whole(
      {.bits = 16, .used_bits = 12, .last_block_bits = 16, .declared_bits = 12});

  write_tiff_kind(file, {.bits = 16, .used_bits = 10, .last_block_bits = 12});
  EXPECT_THAT([&] { StripImage(file.path, {}).overview(); }, FailsWith("--set image_bits=12"));
  EXPECT_THAT([&] { StripImage(file.path, {.image_bits = 10}).overview(); },
              FailsWith("past image_bits: 10"));
}

TEST(StripFormats, FourChannels) {
  const StripFile file;
  for (const ImageChannels channels : {ImageChannels::kFourFromRed, ImageChannels::kFourFromBlue}) {
    const DecodeOptions options{.channels = channels};
    write_png_kind(file, {.colour = PNG_COLOR_TYPE_RGBA, .orientation = 7});
    expect_like_whole(file, options);
    expect_every_layout_like_whole({.samples = 4, .extra = EXTRASAMPLE_UNASSALPHA}, options);
    expect_every_layout_like_whole({.photometric = PHOTOMETRIC_MINISBLACK,
                                    .samples = 1,
                                    .compression = COMPRESSION_LZW,
                                    .pages = 4},
                                   options);
    const auto read = [&] { StripImage(file.path, options).overview(); };
    write_png_kind(file, {});
    EXPECT_THAT(read, FailsWith("four channels"));
    write_tiff_kind(file, {});
    EXPECT_THAT(read, FailsWith("four channels"));
    write_jpeg_kind(file, {});
    EXPECT_THAT(read, FailsWith("four channels"));
  }
}

}  // namespace
}  // namespace boxcar
