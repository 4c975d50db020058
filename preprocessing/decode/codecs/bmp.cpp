#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "engine/base/arithmetic.h"
#include "engine/base/text.h"
#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

enum Compression : uint32_t { kNone = 0, kRle8 = 1, kRle4 = 2, kMasks = 3, kMasksWithAlpha = 6 };

class BmpReader {
 public:
  explicit BmpReader(std::string_view bytes) : bytes_(bytes) {
    const size_t header = field(14, 4);
    const bool os2 = header == 12;  // The oldest header has 16-bit sizes and no compression.
    if (!os2 && (header < 40 || header > 124)) fail_damaged("its header has no known length");
    const int64_t height = os2 ? field(20, 2) : int64_t{static_cast<int32_t>(field(22, 4))};
    size_ = stored_size(field(18, os2 ? 2 : 4), std::abs(height));
    top_down_ = height < 0;
    bits_ = field(os2 ? 24 : 28, 2);
    compression_ = os2 ? kNone : field(30, 4);
    check_encoding();

    size_t end = 14 + header;
    if (bits_ <= 8) {
      end = read_palette(end, os2 ? 0 : field(46, 4), os2 ? 3 : 4);
    } else if (compression_ != kNone) {
      masks_ = {field(54, 4), field(58, 4), field(62, 4)};
      end = std::max<size_t>(end, 66);
    } else if (bits_ == 16) {
      masks_ = {0x7C00, 0x3E0, 0x1F};
    }
    // Some writers leave the offset at 0, or forget the palette in it.
    start_ = field(10, 4) > 14 + header ? field(10, 4) : end;
    const size_t last_row = ceil_div(int64_t{size_.width} * bits_, 8);
    if (!run_length() && start_ + stride() * (size_.height - 1) + last_row > bytes.size()) {
      fail_cut_off();
    }
  }

  Size size() const { return size_; }

  void read_pixels(Image& image) const {
    if (run_length()) return read_runs(image);
    for (int y = 0; y < size_.height; ++y) {
      const std::string_view in = bytes_.substr(start_ + y * stride());
      bits_ <= 8 ? read_indices(unsigned_data(in), row(image, y)) : read_colors(in, row(image, y));
    }
  }

 private:
  uint32_t field(size_t offset, size_t size) const { return little_endian(bytes_, offset, size); }
  bool run_length() const { return compression_ == kRle8 || compression_ == kRle4; }
  size_t stride() const { return 4 * ceil_div(int64_t{size_.width} * bits_, 32); }
  uint8_t* row(Image& image, int64_t y) const {
    return image.row(top_down_ ? y : size_.height - 1 - y);
  }

  void check_encoding() const {
    const bool whole_bytes = bits_ == 16 || bits_ == 24 || bits_ == 32;
    const bool indexed = bits_ <= 8 && std::has_single_bit(bits_);
    const bool known = (compression_ == kNone && (indexed || whole_bytes)) ||
                       (compression_ == kRle8 && bits_ == 8) ||
                       (compression_ == kRle4 && bits_ == 4) ||
                       ((compression_ == kMasks || compression_ == kMasksWithAlpha) && whole_bytes);
    if (!known) fail_unsupported(cat("compression ", compression_, " at ", bits_, " bits a pixel"));
  }

  /// Returns where it ends.
  size_t read_palette(size_t at, size_t count, size_t entry_bytes) {
    if (count == 0) count = size_t{1} << bits_;
    for (size_t i = 0; i < std::min(count, palette_.size()); ++i) {
      for (size_t c = 0; c < 3; ++c) palette_[i][c] = field(at + i * entry_bytes + 2 - c, 1);
    }
    return at + count * entry_bytes;
  }

  /// The x-th index of a byte or of a row; the first is in the highest bits.
  uint32_t index_at(const uint8_t* in, size_t x) const {
    const size_t bit = x * bits_;
    return (in[bit / 8] >> (8 - bits_ - bit % 8)) & ((1U << bits_) - 1);
  }

  void read_indices(const uint8_t* in, uint8_t* out) const {
    for (int x = 0; x < size_.width; ++x) std::memcpy(out + 3 * x, &palette_[index_at(in, x)], 3);
  }

  void read_colors(std::string_view in, uint8_t* out) const {
    const size_t step = bits_ / 8;
    const bool plain = step > 2 && masks_ == kBgr;
    for (size_t at = 0; at < step * size_.width; at += step) {
      const uint32_t pixel = plain ? 0 : little_endian(in, at, step);
      for (size_t c = 0; c < 3; ++c) {
        const uint32_t mask = masks_[c];
        *out++ = plain ? in[at + 2 - c] : uint64_t{pixel & mask} * 255 / std::max(mask, 1U);
      }
    }
  }

  void read_runs(Image& image) const {
    // What the runs skip has the first colour.
    for (size_t i = 0; i < pixel_count(size_); ++i) std::memcpy(image.data() + 3 * i, &palette_, 3);
    int64_t x = 0;
    int64_t y = 0;
    const auto put = [&](uint32_t index) {
      if (x < size_.width) std::memcpy(row(image, y) + 3 * x, &palette_[index], 3);
      ++x;
    };
    for (size_t at = start_; y < size_.height && (y + 1 < size_.height || x < size_.width);) {
      const uint32_t count = field(at, 1);
      const auto value = static_cast<uint8_t>(field(at + 1, 1));
      at += 2;
      if (count > 0) {
        for (uint32_t i = 0; i < count && x < size_.width; ++i)
          put(index_at(&value, i % (8 / bits_)));
      } else if (value == 0) {  // The end of a row.
        x = 0;
        ++y;
      } else if (value == 1) {  // The end of the image.
        return;
      } else if (value == 2) {  // A jump.
        x += field(at, 1);
        y += field(at + 1, 1);
        at += 2;
      } else {  // That many indices as they are, padded to an even length.
        const size_t length = ceil_div(value * bits_, 8);
        if (at + length > bytes_.size()) fail_cut_off();
        for (size_t i = 0; i < value; ++i) put(index_at(unsigned_data(bytes_) + at, i));
        at += length + length % 2;
      }
    }
  }

  static constexpr std::array<uint32_t, 3> kBgr = {0xFF0000, 0xFF00, 0xFF};

  std::string_view bytes_;
  Size size_;
  bool top_down_ = false;
  uint32_t bits_ = 0;
  uint32_t compression_ = kNone;
  size_t start_ = 0;
  std::array<uint32_t, 3> masks_ = kBgr;
  std::array<std::array<uint8_t, 3>, 256> palette_{};
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& /*options*/) {
  return {BmpReader(bytes).size()};
}

void decode(std::string_view bytes, const DecodeOptions& /*options*/, Image& image) {
  BmpReader(bytes).read_pixels(image);
}

}  // namespace

Codec bmp_codec() { return {read_header, decode}; }

}  // namespace boxcar
