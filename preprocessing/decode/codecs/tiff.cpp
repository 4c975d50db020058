#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "engine/base/arithmetic.h"
#include "engine/base/text.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/deep_samples.h"
#include "preprocessing/decode/codecs/tiff_file.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

constexpr int kMaxSamples = 16;

/// A TIFF's page. Grey, RGB and CMYK of 8 to 16 bits are read here, a strip or a tile at a
/// time: libtiff's RGBA interface would multiply in the alpha and round otherwise than Pillow. It
/// takes all the rest: palettes, fewer bits, YCbCr and Lab.
class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes, tdir_t page = 0)
      : file_(bytes, page),
        size_(stored_size(file_.field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                          file_.field<uint32_t>(TIFFTAG_IMAGELENGTH))),
        bits_(file_.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        samples_(file_.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        photometric_(file_.field<uint16_t>(TIFFTAG_PHOTOMETRIC, UINT16_MAX)),
        planar_(file_.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        tiled_(TIFFIsTiled(file_.get()) != 0) {
    const auto format = file_.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) || bits_ > 16) {
      fail_unsupported("signed, floating-point or 32-bit samples, whose range is unknown");
    }
    if (samples_ > kMaxSamples) fail_unsupported(cat(samples_, " samples a pixel"));
    const auto compression = file_.field<uint16_t>(TIFFTAG_COMPRESSION);
    if (TIFFIsCODECConfigured(compression) == 0) fail_unsupported(cat("compression ", compression));
    if (compression == COMPRESSION_JPEG && photometric_ == PHOTOMETRIC_YCBCR && !planar_) {
      TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      photometric_ = PHOTOMETRIC_RGB;
    }
    find_colors();
    find_blocks();
    std::array<char, 1024> why{};
    if (colors_ == 0 && TIFFRGBAImageOK(file_.get(), why.data()) == 0) fail_unsupported(why.data());
  }

  /// Pillow turns a TIFF as it opens it, so no model has seen one unturned.
  StoredImage header(size_t file_bytes, bool reads_xmp) const {
    uint16_t orientation = 0;
    if (TIFFGetField(file_.get(), TIFFTAG_ORIENTATION, &orientation) == 0 && reads_xmp) {
      uint32_t length = 0;
      const char* xmp = "";
      TIFFGetField(file_.get(), TIFFTAG_XMLPACKET, &length, &xmp);
      orientation = orientation_in({}, {xmp, length});
    }
    // A block of ours, and up to two of the codec's.
    const size_t blocks = 3 * pixel_count(block_) * ceil_div(samples_ * bits_, 8);
    return {size_, orientation >= 1 && orientation <= 8 ? orientation : 1,
            blocks + (colors_ == 0 ? 4 * pixel_count(size_) : 0) + 2 * file_bytes};
  }

  void read_pixels(const DecodeOptions& options, Image& image) const {
    if (colors_ == 0) return read_rgba(image);
    with_scale(options, [&](DeepSamples& samples) {
      read_blocks(colors_ + (premultiplied_ ? 1 : 0), samples,
                  [&](size_t pixel, const Samples& own) { to_rgb(own, image.data() + 3 * pixel); });
    });
  }

  /// As OpenCV reads them, which is how a network of four channels has met its images.
  void read_four_channels(std::string_view bytes, const DecodeOptions& options,
                          uint8_t* pixels) const {
    if (colors_ == 3 && samples_ == 4) {
      const bool weighs = bits_ == 8 && first_extra_sample() == EXTRASAMPLE_UNASSALPHA;
      return with_scale(options, [&](DeepSamples& samples) {
        read_blocks(4, samples, [&](size_t pixel, Samples own) {
          for (int c = 0; weighs && c < 3; ++c) own[c] = (own[c] * own[3] + 127) / 255;
          std::ranges::copy(own, pixels + 4 * pixel);
        });
      });
    }
    if (TIFFNumberOfDirectories(file_.get()) != 4) fail_without_four_channels();
    with_scale(options, [&](DeepSamples& samples) {
      for (tdir_t index = 0; index < 4; ++index) {
        const TiffReader page(bytes, index);
        if (page.photometric_ != PHOTOMETRIC_MINISBLACK || page.colors_ != 1 ||
            page.size_ != size_ || page.bits_ != bits_ || page.block_ != block_ ||
            page.samples_ != samples_) {
          fail_without_four_channels();
        }
        const bool swaps = options.channels == ImageChannels::kFourFromBlue && index < 3;
        uint8_t* channel = pixels + (swaps ? 2 - index : index);
        page.read_blocks(1, samples,
                         [&](size_t pixel, const Samples& own) { channel[4 * pixel] = own[0]; });
      }
    });
  }

 private:
  using Samples = std::array<uint8_t, 4>;

  void with_scale(const DecodeOptions& options,
                  const std::function<void(DeepSamples&)>& read) const {
    if (bits_ == 16) return read_deep_samples(declared_bits(), options, read);
    DeepSamples samples{bits_};
    read(samples);
  }

  int first_extra_sample() const {
    uint16_t extras = 0;
    uint16_t* kinds = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    return extras > 0 ? *kinds : EXTRASAMPLE_UNSPECIFIED;
  }

  /// Some writers put the image's own largest value in these tags, which is no range.
  int declared_bits() const {
    const auto bits_of = [](double most) {
      const auto whole = static_cast<uint32_t>(most >= 255 && most < UINT16_MAX ? most : 0);
      return std::has_single_bit(whole + 1) ? static_cast<int>(std::bit_width(whole)) : 0;
    };
    const int bits = bits_of(file_.field<uint16_t>(TIFFTAG_MAXSAMPLEVALUE));
    return bits > 0 ? bits : bits_of(file_.field<double>(TIFFTAG_SMAXSAMPLEVALUE));
  }

  void find_colors() {
    if (photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_MINISWHITE)
      colors_ = 1;
    if (photometric_ == PHOTOMETRIC_RGB) colors_ = 3;
    if (photometric_ == PHOTOMETRIC_SEPARATED) colors_ = 4;
    if (bits_ < 8 || samples_ < colors_) colors_ = 0;
    premultiplied_ = colors_ == 3 && samples_ > 3 && first_extra_sample() == EXTRASAMPLE_ASSOCALPHA;
  }

  void find_blocks() {
    block_ = tiled_ ? stored_size(file_.field<uint32_t>(TIFFTAG_TILEWIDTH),
                                  file_.field<uint32_t>(TIFFTAG_TILELENGTH))
                    : stored_size(size_.width,
                                  std::min<uint32_t>(size_.height,
                                                     file_.field<uint32_t>(TIFFTAG_ROWSPERSTRIP)));
    // Limits on the image's pixels must bound the work, and tiles are decoded whole.
    const size_t covered =
        round_up(size_.width, block_.width) * round_up(size_.height, block_.height);
    if (covered > 4 * pixel_count(size_) + (size_t{1} << 24U)) {
      fail_unsupported("tiles that lie mostly outside the image");
    }
  }

  /// Calls `store` with each pixel's index and its first `used` samples.
  template <class Store>
  void read_blocks(int used, DeepSamples& samples, const Store& store) const {
    TIFF* tiff = file_.get();
    const int planes = planar_ ? used : 1;
    const int64_t step = planar_ ? 1 : samples_;
    const int64_t row = (step * block_.width * bits_ + 7) / 8;
    const int64_t plane = row * block_.height;
    const Buffer buffer = Buffer::allocate(plane * planes);

    for (int top = 0; top < size_.height; top += block_.height) {
      const int rows = std::min(block_.height, size_.height - top);
      for (int left = 0; left < size_.width; left += block_.width) {
        for (int p = 0; p < planes; ++p) {
          std::byte* to = buffer.data() + p * plane;
          const tmsize_t read =
              tiled_ ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, p), to, plane)
                     : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, p), to, rows * row);
          file_.check(read >= rows * row);
        }
        const int columns = std::min(block_.width, size_.width - left);
        for (int y = 0; y < rows; ++y) {
          const auto* in = reinterpret_cast<const uint8_t*>(buffer.data()) + y * row;
          const size_t first = static_cast<size_t>(top + y) * size_.width + left;
          for (int64_t x = 0; x < columns; ++x) {
            Samples channels{};
            for (int c = 0; c < used; ++c) {
              const uint16_t sample =
                  planar_ ? sample_at(in + c * plane, x) : sample_at(in, x * step + c);
              channels[c] = c < colors_ ? samples.to_byte(sample) : samples.alpha_to_byte(sample);
            }
            store(first + x, channels);
          }
        }
      }
    }
  }

  /// libtiff gives 16 bits in the machine's order. Fewer are packed, highest bit first.
  uint16_t sample_at(const uint8_t* row, int64_t index) const {
    if (bits_ == 8) return row[index];
    if (bits_ == 16) {
      uint16_t sample = 0;
      std::memcpy(&sample, row + 2 * index, 2);
      return sample;
    }
    const int64_t end = (index + 1) * bits_;
    uint32_t window = 0;
    for (int64_t at = index * bits_ / 8; at * 8 < end; ++at) window = window << 8U | row[at];
    return (window >> ((8 - end % 8) % 8)) & ((1U << bits_) - 1);
  }

  void to_rgb(const Samples& channels, uint8_t* out) const {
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

  void read_rgba(Image& image) const {
    std::vector<uint32_t> raster(pixel_count(size_));
    // Asking for the file's own orientation gives the rows as they are stored.
    const int orientation = file_.field<uint16_t>(TIFFTAG_ORIENTATION);
    file_.check(TIFFReadRGBAImageOriented(file_.get(), size_.width, size_.height, raster.data(),
                                          orientation, 1) != 0);
    uint8_t* out = image.data();
    for (const uint32_t pixel : raster) {
      *out++ = TIFFGetR(pixel);
      *out++ = TIFFGetG(pixel);
      *out++ = TIFFGetB(pixel);
    }
  }

  TiffFile file_;
  Size size_;
  int bits_;
  int samples_;
  uint16_t photometric_;
  bool planar_;
  bool tiled_;
  Size block_;      ///< A strip or a tile.
  int colors_ = 0;  ///< 1, 3 or 4; 0 where libtiff converts.
  bool premultiplied_ = false;
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  // Four channels are read as by OpenCV, which goes by the tag alone.
  return TiffReader(bytes).header(bytes.size(), options.channels == ImageChannels::kThree);
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  TiffReader(bytes).read_pixels(options, image);
}

void decode_four(std::string_view bytes, const DecodeOptions& options, Size /*size*/,
                 uint8_t* pixels) {
  TiffReader(bytes).read_four_channels(bytes, options, pixels);
}

}  // namespace

Codec tiff_codec() { return {read_header, decode, decode_four}; }

}  // namespace boxcar
