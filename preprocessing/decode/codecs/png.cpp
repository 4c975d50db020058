#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

/// Four channels of 16 bits.
constexpr size_t kMostPixelBytes = 8;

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

  void read(Image& image) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) == 0) return read_or_jump(image);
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

  /// libpng reports by a long jump, so this may hold nothing that has a destructor.
  void read_or_jump(Image& image) {
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, kMaxImageSide, kMaxImageSide);
    // Skips text and colour profiles unread: they can inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != image.row_bytes()) png_error(png_, "wrong row length");
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < image.size().height; ++y) {
        // With the last row libpng inflates all that remains, at up to 1,000 times its size.
        allowance_ = 2 * kMostPixelBytes * image.size().width + (size_t{256} << 10U);
        png_read_row(png_, image.row(y), nullptr);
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

/// Walks the chunks itself, because libpng reaches one that follows the pixels only by decoding.
int orientation_of(std::string_view bytes) {
  for (size_t at = 8; at + 12 <= bytes.size();) {
    const size_t length = big_endian(bytes, at, 4);
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "eXIf") return exif_orientation(bytes.substr(at + 8, length));
    if (type == "IEND") break;
    at += length + 12;
  }
  return 1;
}

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  const uint32_t height = big_endian(bytes, 20, 4);
  if (bytes.substr(12, 4) != "IHDR") fail_damaged("it does not begin with its header");
  const Size size = stored_size(big_endian(bytes, 16, 4), height);
  return {size, options.apply_exif_orientation ? orientation_of(bytes) : 1,
          3 * kMostPixelBytes * size.width};
}

void decode(std::string_view bytes, const DecodeOptions& /*options*/, Image& image) {
  PngReader(bytes).read(image);
}

}  // namespace

Codec png_codec() { return {read_header, decode}; }

}  // namespace boxcar
