// The oracle is libjpeg with its own Huffman decoder.

#include "preprocessing/decode/codecs/jpeg_huffman.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "engine/base/error_of.h"
#include "preprocessing/decode/decode.h"

namespace boxcar {
namespace {

struct Encoding {
  int side = 0;
  int quality = 90;
  int subsampling = 1;  ///< 0 for a grey image.
  unsigned restart_interval = 0;
  bool own_tables = false;
};

/// Noise that grows down the image, so that there are both empty blocks and full ones.
std::string encode(const Encoding& how) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_width = info.image_height = how.side;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  if (how.subsampling == 0) jpeg_set_colorspace(&info, JCS_GRAYSCALE);
  jpeg_set_quality(&info, how.quality, TRUE);
  info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = std::max(how.subsampling, 1);
  info.restart_interval = how.restart_interval;
  info.optimize_coding = how.own_tables ? TRUE : FALSE;
  jpeg_start_compress(&info, TRUE);
  std::mt19937 random(1);
  std::vector<JSAMPLE> row(size_t{3} * how.side);
  for (int y = 0; y < how.side; ++y) {
    for (JSAMPLE& sample : row) sample = random() % (1 + 255 * y / how.side);
    JSAMPROW rows = row.data();
    jpeg_write_scanlines(&info, &rows, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<const char*>(bytes), size);
  std::free(bytes);
  return file;
}

/// For a file whose header is sound.
struct Library {
  explicit Library(const std::string& file) {
    info.err = jpeg_std_error(&errors);
    errors.emit_message = [](j_common_ptr, int) {};
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&info, TRUE);
    scan = file.size() - info.src->bytes_in_buffer;
  }
  ~Library() { jpeg_destroy_decompress(&info); }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  std::string pixels() {
    info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    const size_t row_bytes = size_t{3} * info.output_width;
    std::string all(row_bytes * info.output_height, 0);
    while (info.output_scanline < info.output_height) {
      auto* row = reinterpret_cast<JSAMPLE*>(&all[row_bytes * info.output_scanline]);
      jpeg_read_scanlines(&info, &row, 1);
    }
    return all;
  }

  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  size_t scan = 0;  ///< Where its data starts.
};

std::string decoded(const std::string& file) {
  const Image image = decode_image(file);
  return {reinterpret_cast<const char*>(image.data()), Image::bytes_for(image.size())};
}

// Without this, a reader that always gave up would pass, since libjpeg then takes over.
TEST(JpegScan, ItReadsEveryCoefficientOfASoundScanItself) {
  for (const unsigned interval : {0U, 1U, 700U}) {
    const std::string file = encode({256, 100, 0, interval});
    Library library(file);
    const auto table = [](const JHUFF_TBL* stored) {
      return JpegHuffmanTable(std::span<const uint8_t, 16>(stored->bits + 1, 16), stored->huffval);
    };
    const JpegHuffmanTable dc = table(library.info.dc_huff_tbl_ptrs[0]);
    const JpegHuffmanTable ac = table(library.info.ac_huff_tbl_ptrs[0]);
    JpegScan scan(std::string_view(file).substr(library.scan), {{&dc, &ac, 0}}, interval);

    jvirt_barray_ptr plane = *jpeg_read_coefficients(&library.info);
    for (JDIMENSION y = 0; y < 32; ++y) {
      const JBLOCKROW expected = *library.info.mem->access_virt_barray(
          reinterpret_cast<j_common_ptr>(&library.info), plane, y, 1, FALSE);
      for (int x = 0; x < 32; ++x) {
        JBLOCK block{};
        JBLOCKROW unit = &block;
        ASSERT_TRUE(scan.read_unit(&unit)) << interval << ": " << x << ", " << y;
        ASSERT_TRUE(std::ranges::equal(block, expected[x])) << interval << ": " << x << ", " << y;
      }
    }
    JBLOCK block{};
    JBLOCKROW unit = &block;
    EXPECT_FALSE(scan.read_unit(&unit)) << "there is no more";
  }
}

TEST(JpegScan, PixelsAreTheLibrarys) {
  for (const int quality : {5, 75, 100}) {
    for (const int subsampling : {0, 1, 2}) {
      for (const unsigned interval : {0U, 3U}) {
        const std::string file = encode({150, quality, subsampling, interval, quality != 75});
        EXPECT_TRUE(decoded(file) == Library(file).pixels())
            << quality << ", " << subsampling << ", " << interval;
      }
    }
  }
}

TEST(JpegScan, ADamagedScanIsRefusedOrGivesTheLibrarysPixels) {
  std::mt19937 random(1);
  int refused = 0;
  int taken = 0;
  for (const unsigned interval : {0U, 2U}) {
    const std::string sound = encode({40, 90, 2, interval, interval == 0});
    const size_t scan = Library(sound).scan;
    for (int round = 0; round < 1000; ++round) {
      std::string file = sound;
      const size_t place = scan + random() % (file.size() - scan);
      const auto byte = static_cast<char>(round % 5 == 0 ? 0xFF : random());
      if (round % 2 == 0) file.insert(place, 1, byte);
      file[place] = byte;
      std::string pixels;
      if (error_of([&] { pixels = decoded(file); })) {
        ++refused;
      } else {
        ++taken;
        ASSERT_TRUE(pixels == Library(file).pixels()) << interval << ", round " << round;
      }
    }
    EXPECT_TRUE(error_of([&] { decoded(sound.substr(0, sound.size() - 10)); }));
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(taken, 100);
}

}  // namespace
}  // namespace boxcar
