#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/deep_samples.h"
#include "preprocessing/decode/codecs/png_metadata.h"

namespace boxcar {
namespace {

/// Four channels of 16 bits.
constexpr size_t kMostPixelBytes = 8;

/// Where the pixels go: RGB, or RGB and alpha.
struct Rows {
  uint8_t* first;
  Size size;
  size_t channels;
};

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        allowance_(bytes.size()),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  /// `deep` is for a file of 16 bits, and otherwise null.
  void read(const Rows& rows, DeepSamples* deep) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) == 0) return read_or_jump(rows, deep);
    if (ran_out_) fail_cut_off();
    fail_damaged(message_.data());
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    auto& copy = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(copy.data(), copy.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, size_t count) {
    PngReader& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    reader.ran_out_ = count > reader.rest_.size();
    if (reader.ran_out_ || count > reader.allowance_) png_error(png, "more data than pixels");
    std::memcpy(to, reader.rest_.data(), count);
    reader.rest_.remove_prefix(count);
    reader.allowance_ -= count;
  }

  static void on_deep_row(png_structp png, png_row_infop row, png_bytep bytes) {
    DeepSamples& samples = *static_cast<DeepSamples*>(png_get_user_transform_ptr(png));
    for (size_t i = 0; i < size_t{row->width} * row->channels; ++i) {
      const uint16_t sample = bytes[2 * i] << 8U | bytes[2 * i + 1];
      const bool is_alpha = row->channels == 4 && i % 4 == 3;
      bytes[i] = is_alpha ? samples.alpha_to_byte(sample) : samples.to_byte(sample);
    }
  }

  /// libpng reports by a long jump, so this may hold nothing that has a destructor.
  void read_or_jump(const Rows& rows, DeepSamples* deep) {
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, kMaxImageSide, kMaxImageSide);
    // Skips text and colour profiles unread: they can inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    if (deep != nullptr) {
      png_set_read_user_transform_fn(png_, on_deep_row);
      png_set_user_transform_info(png_, deep, 8, 0);
    }
    if (rows.channels == 3) png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_channels(png_, info_) < rows.channels) fail_without_four_channels();
    const size_t row_bytes = rows.channels * rows.size.width;
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "wrong row length");
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < rows.size.height; ++y) {
        // With the last row libpng inflates all that remains, at up to 1,000 times its size.
        allowance_ = 2 * kMostPixelBytes * rows.size.width + (size_t{256} << 10U);
        png_read_row(png_, rows.first + y * row_bytes, nullptr);
      }
    }
  }

  std::string_view rest_;
  size_t allowance_;  ///< How much more may be read for the row in hand.
  bool ran_out_ = false;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  const uint32_t height = big_endian(bytes, 20, 4);
  if (bytes.substr(12, 4) != "IHDR") fail_damaged("it does not begin with its header");
  const Size size = stored_size(big_endian(bytes, 16, 4), height);
  return {size, options.apply_exif_orientation ? png_orientation(bytes) : 1,
          3 * kMostPixelBytes * size.width};
}

void read_rows(std::string_view bytes, const DecodeOptions& options, const Rows& rows) {
  constexpr size_t kDepthAt = 24;
  if (big_endian(bytes, kDepthAt, 1) != 16) return PngReader(bytes).read(rows, nullptr);
  read_deep_samples(png_declared_bits(bytes), options,
                    [&](DeepSamples& samples) { PngReader(bytes).read(rows, &samples); });
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  read_rows(bytes, options, {image.data(), image.size(), 3});
}

void decode_four(std::string_view bytes, const DecodeOptions& options, Size size, uint8_t* pixels) {
  read_rows(bytes, options, {pixels, size, 4});
}

}  // namespace

Codec png_codec() { return {read_header, decode, decode_four}; }

}  // namespace boxcar
