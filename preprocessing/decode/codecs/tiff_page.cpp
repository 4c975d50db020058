#include "preprocessing/decode/codecs/tiff_page.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "engine/base/arithmetic.h"
#include "engine/base/text.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

constexpr int kMaxSamples = 16;

/// libtiff gives 16 bits in the machine's order. Fewer are packed, highest bit first.
uint16_t sample_at(const uint8_t* row, int64_t index, int bits) {
  if (bits == 8) return row[index];
  if (bits == 16) {
    uint16_t sample = 0;
    std::memcpy(&sample, row + 2 * index, 2);
    return sample;
  }
  const int64_t end = (index + 1) * bits;
  uint32_t window = 0;
  for (int64_t at = index * bits / 8; at * 8 < end; ++at) window = window << 8U | row[at];
  return (window >> ((8 - end % 8) % 8)) & ((1U << bits) - 1);
}

}  // namespace

Size TiffPage::checked_size(const TiffFile& file) {
  const Size size = stored_size(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                                file.field<uint32_t>(TIFFTAG_IMAGELENGTH));
  const auto format = file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) ||
      file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE) > 16) {
    fail_unsupported("signed, floating-point or 32-bit samples, whose range is unknown");
  }
  const auto samples = file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  if (samples > kMaxSamples) fail_unsupported(cat(samples, " samples a pixel"));
  const auto compression = file.field<uint16_t>(TIFFTAG_COMPRESSION);
  if (TIFFIsCODECConfigured(compression) == 0) fail_unsupported(cat("compression ", compression));
  return size;
}

TiffPage::TiffPage(const ImageBytes& bytes, tdir_t page)
    : file_(bytes, page),
      size_(checked_size(file_)),
      bits_(file_.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
      samples_(file_.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
      photometric_(file_.field<uint16_t>(TIFFTAG_PHOTOMETRIC, UINT16_MAX)),
      planar_(file_.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
      blocks_(file_, size_) {
  if (file_.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
      photometric_ == PHOTOMETRIC_YCBCR && !planar_) {
    TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    photometric_ = PHOTOMETRIC_RGB;
  }
  find_colors();
  std::array<char, 1024> why{};
  if (colors_ == 0 && TIFFRGBAImageOK(file_.get(), why.data()) == 0) fail_unsupported(why.data());
}

// Pillow turns a TIFF as it opens it, so no model has seen one unturned.
StoredImage TiffPage::header(const DecodeOptions& options) const {
  uint16_t orientation = 0;
  // Four channels are read as by OpenCV, which goes by the tag alone.
  if (TIFFGetField(file_.get(), TIFFTAG_ORIENTATION, &orientation) == 0 &&
      options.channels == ImageChannels::kThree) {
    uint32_t length = 0;
    const char* xmp = "";
    TIFFGetField(file_.get(), TIFFTAG_XMLPACKET, &length, &xmp);
    orientation = orientation_in({}, {xmp, length});
  }
  return {size_, orientation >= 1 && orientation <= 8 ? orientation : 1,
          blocks_.decoding_bytes() + (colors_ == 0 ? 4 * pixel_count(size_) : 0) +
              2 * file_.bytes().size()};
}

// Some writers put the image's own largest value in these tags, which is no range.
std::optional<int> TiffPage::declared_bits() const {
  if (bits_ != 16 || colors_ == 0) return std::nullopt;
  const auto bits_of = [](double most) {
    const auto whole = static_cast<uint32_t>(most >= 255 && most < UINT16_MAX ? most : 0);
    return std::has_single_bit(whole + 1) ? static_cast<int>(std::bit_width(whole)) : 0;
  };
  const int bits = bits_of(file_.field<uint16_t>(TIFFTAG_MAXSAMPLEVALUE));
  return bits > 0 ? bits : bits_of(file_.field<double>(TIFFTAG_SMAXSAMPLEVALUE));
}

RowLayout TiffPage::plan_bands(const DecodeOptions& options) {
  // Rows of YCbCr share their chroma, and libtiff converts planes only by the strip.
  if (colors_ != 0 || (photometric_ != PHOTOMETRIC_YCBCR && (!planar_ || samples_ == 1))) {
    blocks_.split_tall_strips();
  }
  const auto rows = static_cast<int>(
      std::min<int64_t>(round_up(RowLayout::kUsualRows, blocks_.size().height), size_.height));
  RowLayout layout{header(options), rows, declared_bits()};
  layout.stored.work_bytes = blocks_.decoding_bytes() + blocks_.stored_bytes() +
                             (colors_ == 0 ? 4 * pixel_count({rows, size_.width}) : 0);
  return layout;
}

bool TiffPage::is_channel_of(const TiffPage& first) const {
  return photometric_ == PHOTOMETRIC_MINISBLACK && colors_ == 1 && size_ == first.size_ &&
         bits_ == first.bits_ && blocks_.size() == first.blocks_.size() &&
         samples_ == first.samples_;
}

int TiffPage::first_extra_sample() const {
  uint16_t extras = 0;
  uint16_t* kinds = nullptr;
  TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  return extras > 0 ? *kinds : EXTRASAMPLE_UNSPECIFIED;
}

void TiffPage::find_colors() {
  if (photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_MINISWHITE) colors_ = 1;
  if (photometric_ == PHOTOMETRIC_RGB) colors_ = 3;
  if (photometric_ == PHOTOMETRIC_SEPARATED) colors_ = 4;
  if (bits_ < 8 || samples_ < colors_) colors_ = 0;
  premultiplied_ = colors_ == 3 && samples_ > 3 && first_extra_sample() == EXTRASAMPLE_ASSOCALPHA;
}

/// Calls `take` for each row of each block, with the index in the band of its first pixel, how many
/// pixels it has, and its bytes. Those of the next plane are a block further on.
template <class Take>
void TiffPage::read_runs(Band band, int planes, const Take& take) {
  const Size block = blocks_.size();
  const int64_t row = blocks_.row_bytes();
  const int64_t plane = row * block.height;
  const Buffer buffer = Buffer::allocate(plane * planes);
  auto* const bytes = reinterpret_cast<uint8_t*>(buffer.data());

  for (int top = 0; top < band.rows; top += block.height) {
    const int rows = std::min(block.height, band.rows - top);
    for (int left = 0; left < size_.width; left += block.width) {
      for (int p = 0; p < planes; ++p)
        blocks_.read(left, band.top + top, p, rows, bytes + p * plane);
      const int columns = std::min(block.width, size_.width - left);
      for (int y = 0; y < rows; ++y) {
        take(static_cast<size_t>(top + y) * size_.width + left, columns, bytes + y * row);
      }
    }
  }
}

/// Calls `store` with each pixel's index in the band and its first `used` samples.
template <class Store>
void TiffPage::read_samples(Band band, int used, DeepSamples& deep, const Store& store) {
  DeepSamples shallow{bits_};
  DeepSamples& scale = bits_ == 16 ? deep : shallow;
  const int64_t plane = blocks_.row_bytes() * blocks_.size().height;
  read_runs(band, planar_ ? used : 1, [&](size_t first, int columns, const uint8_t* in) {
    for (int64_t x = 0; x < columns; ++x) {
      Samples channels{};
      for (int c = 0; c < used; ++c) {
        const uint16_t sample =
            planar_ ? sample_at(in + c * plane, x, bits_) : sample_at(in, x * samples_ + c, bits_);
        channels[c] = c < colors_ ? scale.to_byte(sample) : scale.alpha_to_byte(sample);
      }
      store(first + x, channels);
    }
  });
}

void TiffPage::read_rgb(Band band, DeepSamples& deep, uint8_t* pixels) {
  if (colors_ == 0) return read_through_rgba(band, pixels);
  if (colors_ == 3 && samples_ == 3 && bits_ == 8 && !planar_) {
    return read_runs(band, 1, [&](size_t first, int columns, const uint8_t* in) {
      std::copy_n(in, 3 * columns, pixels + 3 * first);
    });
  }
  read_samples(band, colors_ + (premultiplied_ ? 1 : 0), deep,
               [&](size_t pixel, const Samples& own) { to_rgb(own, pixels + 3 * pixel); });
}

void TiffPage::read_four_samples(Band band, DeepSamples& deep, uint8_t* pixels) {
  const bool weighs = bits_ == 8 && first_extra_sample() == EXTRASAMPLE_UNASSALPHA;
  read_samples(band, 4, deep, [&](size_t pixel, Samples own) {
    for (int c = 0; weighs && c < 3; ++c) own[c] = (own[c] * own[3] + 127) / 255;
    std::ranges::copy(own, pixels + 4 * pixel);
  });
}

void TiffPage::read_channel(Band band, DeepSamples& deep, uint8_t* pixels) {
  read_samples(band, 1, deep,
               [&](size_t pixel, const Samples& own) { pixels[4 * pixel] = own[0]; });
}

inline void TiffPage::to_rgb(const Samples& channels, uint8_t* out) const {
  for (int c = 0; c < 3; ++c) {
    const int value = channels[colors_ == 1 ? 0 : c];
    if (colors_ == 4) {
      out[c] = ink_to_light(value, channels[3]);
    } else if (premultiplied_) {
      const int alpha = channels[3];
      out[c] = alpha == 0 ? 0 : std::min(value * 255 / alpha, 255);
    } else {
      out[c] = photometric_ == PHOTOMETRIC_MINISWHITE ? 255 - value : value;
    }
  }
}

void TiffPage::read_through_rgba(Band band, uint8_t* pixels) {
  std::vector<uint32_t> raster(pixel_count({band.rows, size_.width}));
  TIFFRGBAImage converter{};
  std::array<char, 1024> why{};
  if (TIFFRGBAImageBegin(&converter, file_.get(), 1, why.data()) == 0) fail_damaged(why.data());
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> ends(&converter, TIFFRGBAImageEnd);
  if (blocks_.split()) {
    read_runs(band, 1, [&](size_t first, int columns, uint8_t* in) {
      converter.put.contig(&converter, &raster[first], 0, 0, columns, 1, 0, 0, in);
    });
  } else {
    blocks_.prepare_for_rgba();
    // Asking for the file's own orientation gives the rows as they are stored.
    converter.req_orientation = converter.orientation;
    converter.row_offset = band.top;
    file_.check(TIFFRGBAImageGet(&converter, raster.data(), size_.width, band.rows) != 0);
  }
  for (const uint32_t pixel : raster) {
    *pixels++ = TIFFGetR(pixel);
    *pixels++ = TIFFGetG(pixel);
    *pixels++ = TIFFGetB(pixel);
  }
}

}  // namespace boxcar
