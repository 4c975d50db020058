#pragma once

#include <gtest/gtest.h>
#include <png.h>
#include <tiffio.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "preprocessing/decode/strips/strip_image.h"

// Files of noise, in which any slip in a position shows.

namespace boxcar {

/// A file that is removed when the test ends.
struct StripFile {
  ~StripFile() { std::remove(path.c_str()); }

  std::string bytes() const {
    return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  }
  void write(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }

  const std::string path = ::testing::TempDir() + "boxcar-strips-" + std::to_string(getpid());
};

inline std::vector<uint8_t> noise_bytes(size_t count, std::minstd_rand& random) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t* byte = bytes.data(); count-- > 0;) *byte++ = random() >> 8U;
  return bytes;
}

inline std::string exif_block(int orientation) {
  std::string exif("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0\0\0\0\0", 26);
  exif[19] = static_cast<char>(orientation);
  return exif;
}

struct JpegKind {
  Size size{101, 75};
  J_COLOR_SPACE space = JCS_YCbCr;
  int across = 2;  ///< Samples of the first component for each of the others.
  int down = 2;
  int orientation = 1;
  int restart_rows = 0;
  bool arithmetic = false;
  bool progressive = false;
  int long_segments = 0;  ///< They come before the EXIF data.
};

inline void write_jpeg_kind(const StripFile& file, const JpegKind& kind) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  std::FILE* out = std::fopen(file.path.c_str(), "wb");
  jpeg_stdio_dest(&info, out);
  const bool inks = kind.space == JCS_CMYK || kind.space == JCS_YCCK;
  info.image_width = kind.size.width;
  info.image_height = kind.size.height;
  info.input_components = inks ? 4 : 3;
  info.in_color_space = inks ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, kind.space);
  info.comp_info[0].h_samp_factor = kind.across;
  info.comp_info[0].v_samp_factor = kind.down;
  info.restart_in_rows = kind.restart_rows;
  info.arith_code = kind.arithmetic ? TRUE : FALSE;
  if (kind.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  std::minstd_rand random(1);
  for (int i = 0; i < kind.long_segments; ++i) {
    jpeg_write_marker(&info, JPEG_APP0 + 1 + i % 3, noise_bytes(60000, random).data(), 60000);
  }
  const std::string exif = std::string("Exif\0\0", 6) + exif_block(kind.orientation);
  jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                    exif.size());
  for (int y = 0; y < kind.size.height; ++y) {
    std::vector<uint8_t> row = noise_bytes(size_t{4} * kind.size.width, random);
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&info, &start, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::fclose(out);
}

struct PngKind {
  Size size{101, 75};
  int colour = PNG_COLOR_TYPE_RGB;
  int bits = 8;
  int orientation = 1;  ///< It is written after the pixels.
  bool interlaced = false;
  int used_bits = 16;  ///< Of 16.
  int declared_bits = 0;
};

inline void write_png_kind(const StripFile& file, const PngKind& kind) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  std::FILE* out = std::fopen(file.path.c_str(), "wb");
  png_init_io(png, out);
  png_set_IHDR(png, info, kind.size.width, kind.size.height, kind.bits, kind.colour,
               kind.interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  std::minstd_rand random(1);
  if (kind.colour == PNG_COLOR_TYPE_PALETTE) {
    png_set_PLTE(png, info, reinterpret_cast<png_colorp>(noise_bytes(768, random).data()),
                 1 << kind.bits);
  }
  const auto declared = static_cast<png_byte>(kind.declared_bits);
  const png_color_8 significant{declared, declared, declared, declared, declared};
  if (declared > 0) png_set_sBIT(png, info, &significant);
  png_write_info(png, info);
  for (int y = png_set_interlace_handling(png) * kind.size.height; y > 0; --y) {
    std::vector<uint8_t> row = noise_bytes(png_get_rowbytes(png, info), random);
    for (size_t i = 0; kind.used_bits < 16 && i < row.size(); i += 2)
      row[i] >>= 16 - kind.used_bits;
    png_write_row(png, row.data());
  }
  const std::string exif = exif_block(kind.orientation);
  png_write_chunk(png, reinterpret_cast<png_const_bytep>("eXIf"),
                  reinterpret_cast<png_const_bytep>(exif.data()), exif.size());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  std::fclose(out);
}

struct TiffKind {
  Size size{150, 75};
  int photometric = PHOTOMETRIC_RGB;
  int samples = 3;
  int bits = 8;
  int compression = COMPRESSION_NONE;
  bool predictor = false;
  bool planar = false;
  int tile = 0;  ///< 0 for strips.
  int strip_rows = 16;
  int orientation = 1;
  uint16_t extra = EXTRASAMPLE_UNSPECIFIED;
  const char* mode = "w";  ///< With "8" for BigTIFF, or "b" for big-endian.
  int pages = 1;
  bool pyramid = false;     ///< Whether each page is half the one before.
  int used_bits = 16;       ///< Of 16.
  int last_block_bits = 0;  ///< If the last block uses another number.
  int declared_bits = 0;
};

inline void describe_tiff_page(TIFF* tiff, const TiffKind& kind, Size size) {
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, size.width);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, size.height);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, kind.photometric);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, kind.samples);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, kind.bits);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, kind.compression);
  TIFFSetField(tiff, TIFFTAG_ORIENTATION, kind.orientation);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
               kind.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  if (kind.predictor) TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
  if (kind.declared_bits > 0)
    TIFFSetField(tiff, TIFFTAG_MAXSAMPLEVALUE, (1 << kind.declared_bits) - 1);
  if (kind.photometric == PHOTOMETRIC_RGB && kind.samples == 4) {
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &kind.extra);
  }
  if (kind.photometric == PHOTOMETRIC_YCBCR && kind.compression == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
  if (kind.photometric == PHOTOMETRIC_PALETTE) {
    std::minstd_rand random(2);
    const std::vector<uint8_t> map = noise_bytes(size_t{3} * 512, random);
    TIFFSetField(tiff, TIFFTAG_COLORMAP, map.data(), &map[512], &map[1024]);
  }
  if (kind.tile == 0) TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, kind.strip_rows);
  if (kind.tile > 0) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, kind.tile);
  if (kind.tile > 0) TIFFSetField(tiff, TIFFTAG_TILELENGTH, kind.tile);
}

inline void write_tiff_kind(const StripFile& file, const TiffKind& kind) {
  TIFF* tiff = TIFFOpen(file.path.c_str(), kind.mode);
  std::minstd_rand random(1);
  for (int page = 0; page < kind.pages; ++page) {
    const int level = kind.pyramid ? page : 0;
    const Size size{kind.size.height >> level, kind.size.width >> level};
    describe_tiff_page(tiff, kind, size);
    const bool tiled = kind.tile > 0;
    const int blocks = static_cast<int>(tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff));
    for (int block = 0; block < blocks; ++block) {
      const int top = block % (blocks / (kind.planar ? kind.samples : 1)) * kind.strip_rows;
      const tmsize_t length =
          tiled ? TIFFTileSize(tiff)
                : TIFFVStripSize(tiff, std::min(kind.strip_rows, size.height - top));
      std::vector<uint8_t> bytes = noise_bytes(length, random);
      const int used =
          block + 1 == blocks && kind.last_block_bits > 0 ? kind.last_block_bits : kind.used_bits;
      for (tmsize_t i = 1; used < 16 && i < length; i += 2) bytes[i] >>= 16 - used;
      ASSERT_GT(
          (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, block, bytes.data(), length),
          0);
    }
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
}

/// Squares that cover an image, a `step` apart, cut off at its edges.
inline std::vector<ImageRegion> covering_regions(Size size, int side, int step) {
  std::vector<ImageRegion> regions;
  for (int x = 0; x < size.width; x += step) {
    for (int y = 0; y < size.height; y += step) {
      regions.push_back({x, y, {std::min(side, size.height - y), std::min(side, size.width - x)}});
    }
  }
  return regions;
}

inline bool is_region_of(const Image& part, const ImageRegion& region, const Image& whole) {
  if (part.size() != region.size) return false;
  for (int y = 0; y < region.size.height; ++y) {
    const uint8_t* expected = whole.row(region.y + y) + int64_t{3} * region.x;
    if (std::memcmp(part.row(y), expected, part.row_bytes()) != 0) return false;
  }
  return whole.fourth_channel().data() == nullptr ||
         is_region_of(part.fourth_channel(), region, whole.fourth_channel());
}

}  // namespace boxcar
