#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/deep_samples.h"
#include "preprocessing/decode/codecs/png_metadata.h"
#include "preprocessing/decode/codecs/row_reader.h"

namespace boxcar {
namespace {

/// Four channels of 16 bits.
constexpr size_t kMostPixelBytes = 8;

/// Places in the header.
constexpr size_t kDepthAt = 24;
constexpr size_t kInterlaceAt = 28;

class PngReader {
 public:
  /// `channels` are RGB, or RGB and alpha.
  PngReader(ImageBytes bytes, int width, size_t channels)
      : bytes_(std::move(bytes)),
        width_(width),
        channels_(channels),
        allowance_(bytes_.size()),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  /// Reads the next rows, which in an interlaced file must be all. `deep` is for a file of 16 bits,
  /// and otherwise null.
  void read(int rows, DeepSamples* deep, uint8_t* pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    deep_ = deep;
    if (setjmp(png_jmpbuf(png_)) == 0) return read_or_jump(rows, pixels);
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
    reader.ran_out_ = count > reader.bytes_.size() - reader.position_;
    if (reader.ran_out_ || count > reader.allowance_) png_error(png, "more data than pixels");
    reader.ran_out_ = reader.bytes_.copy(reader.position_, count, to) < count;
    if (reader.ran_out_) png_error(png, "a read failed");
    reader.position_ += count;
    reader.allowance_ -= count;
  }

  static void on_deep_row(png_structp png, png_row_infop row, png_bytep bytes) {
    DeepSamples& samples = *static_cast<PngReader*>(png_get_user_transform_ptr(png))->deep_;
    for (size_t i = 0; i < size_t{row->width} * row->channels; ++i) {
      const uint16_t sample = bytes[2 * i] << 8U | bytes[2 * i + 1];
      const bool is_alpha = row->channels == 4 && i % 4 == 3;
      bytes[i] = is_alpha ? samples.alpha_to_byte(sample) : samples.to_byte(sample);
    }
  }

  // libpng reports by a long jump, so these two may hold nothing that has a destructor.
  void start_or_jump() {
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, kMaxImageSide, kMaxImageSide);
    // Skips text and colour profiles unread: they can inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    if (deep_ != nullptr) {
      png_set_read_user_transform_fn(png_, on_deep_row);
      png_set_user_transform_info(png_, this, 8, 0);
    }
    if (channels_ == 3) png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_channels(png_, info_) < channels_) fail_without_four_channels();
    if (png_get_rowbytes(png_, info_) != channels_ * width_) png_error(png_, "wrong row length");
  }

  void read_or_jump(int rows, uint8_t* pixels) {
    if (passes_ == 0) start_or_jump();
    for (int pass = 0; pass < passes_; ++pass) {
      for (int y = 0; y < rows; ++y) {
        // With the last row libpng inflates all that remains, at up to 1,000 times its size.
        allowance_ = 2 * kMostPixelBytes * width_ + (size_t{256} << 10U);
        png_read_row(png_, pixels + y * channels_ * width_, nullptr);
      }
    }
  }

  ImageBytes bytes_;
  uint64_t position_ = 0;
  int width_;
  size_t channels_;
  int passes_ = 0;  ///< 0 before the first row.
  DeepSamples* deep_ = nullptr;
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

/// As in RowLayout.
std::optional<int> declared_bits(std::string_view bytes) {
  if (big_endian(bytes, kDepthAt, 1) != 16) return std::nullopt;
  return png_declared_bits(bytes);
}

size_t channel_count(const DecodeOptions& options) {
  return options.channels == ImageChannels::kThree ? 3 : 4;
}

void read_whole(std::string_view bytes, const DecodeOptions& options, Size size, uint8_t* pixels) {
  const auto read = [&](DeepSamples* deep) {
    PngReader(ImageBytes(bytes), size.width, channel_count(options))
        .read(size.height, deep, pixels);
  };
  const std::optional<int> bits = declared_bits(bytes);
  if (!bits) return read(nullptr);
  read_deep_samples(*bits, options, [&](DeepSamples& samples) { read(&samples); });
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  read_whole(bytes, options, image.size(), image.data());
}

class PngRows final : public RowReader {
 public:
  PngRows(const ImageBytes& bytes, const RowLayout& layout, size_t channels)
      : layout_(layout), reader_(bytes, layout.stored.size.width, channels) {}

  RowLayout layout() const override { return layout_; }

  void read(int rows, DeepSamples& deep, uint8_t* pixels) override {
    reader_.read(rows, layout_.declared_bits ? &deep : nullptr, pixels);
  }

 private:
  RowLayout layout_;
  PngReader reader_;
};

StoredImage read_file_header(const ImageBytes& bytes, const DecodeOptions& options) {
  return read_header(png_without_pixels(bytes), options);
}

std::unique_ptr<RowReader> open_rows(const ImageBytes& bytes, const DecodeOptions& options) {
  const std::string rest = png_without_pixels(bytes);
  const RowLayout layout{read_header(rest, options), RowLayout::kUsualRows, declared_bits(rest)};
  if (big_endian(rest, kInterlaceAt, 1) != 0) fail_without_strips("it is interlaced");
  return std::make_unique<PngRows>(bytes, layout, channel_count(options));
}

}  // namespace

Codec png_codec() { return {read_header, decode, read_whole, read_file_header, open_rows}; }

}  // namespace boxcar
