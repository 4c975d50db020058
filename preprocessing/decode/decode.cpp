#include "preprocessing/decode/decode.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/heif_boxes.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

using namespace std::string_view_literals;

/// Covers any library's tables and small buffers.
constexpr size_t kCodecOverhead = size_t{1} << 20U;

ImageFormat recognize(std::string_view bytes) {
  require(!bytes.empty(), "the image is empty; send the bytes of an image file");
  if (bytes.starts_with("\xFF\xD8\xFF")) return ImageFormat::kJpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return ImageFormat::kPng;
  if (bytes.starts_with("RIFF") && bytes.substr(0, 12).ends_with("WEBP")) return ImageFormat::kWebp;
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return ImageFormat::kGif;
  if (bytes.starts_with("BM")) return ImageFormat::kBmp;
  for (const auto start : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(start)) return ImageFormat::kTiff;
  }
  // These two share their container with MP4.
  if (has_heif_brand(bytes, {"avif", "avis"})) return ImageFormat::kAvif;
  if (has_heif_brand(bytes, {"heic", "heix", "heim", "heis", "hevc", "mif1"})) {
    return ImageFormat::kHeic;
  }
  fail(Code::kInvalidArgument, "unknown image format, beginning ", quote(bytes.substr(0, 12)),
       "; send JPEG, PNG, WebP, TIFF, HEIC, AVIF, GIF or BMP");
}

Codec codec_for(ImageFormat format) {
  switch (format) {
    case ImageFormat::kJpeg:
      return jpeg_codec();
    case ImageFormat::kPng:
      return png_codec();
    case ImageFormat::kWebp:
      return webp_codec();
    case ImageFormat::kTiff:
      return tiff_codec();
    case ImageFormat::kHeic:
      return heic_codec();
    case ImageFormat::kAvif:
      return avif_codec();
    case ImageFormat::kGif:
      return gif_codec();
    case ImageFormat::kBmp:
      return bmp_codec();
  }
  fail(Code::kInternal, "no codec for an image format");
}

/// Runs a codec, and makes a whole sentence of its complaint.
template <class Work>
auto explained(ImageFormat format, const Work& work) {
  try {
    return work();
  } catch (const ErrorWithCure& error) {
    fail(error.code(), "the ", to_string(format), " image ", error.what());
  } catch (const Error& error) {
    const Code code = error.code();
    if (code == Code::kResourceExhausted) throw;
    fail(code, "the ", to_string(format), " image ", error.what(),
         code == Code::kTooLarge      ? "; send a smaller one"
         : code == Code::kUnsupported ? "; convert it to an ordinary JPEG or PNG"
                                      : "; send a whole, sound copy of the file");
  }
}

Image decode_four_channels(const Codec& codec, std::string_view bytes, const DecodeOptions& options,
                           const StoredImage& stored) {
  if (codec.decode_four == nullptr) fail_without_four_channels();
  std::vector<uint8_t> pixels(4 * pixel_count(stored.size));
  codec.decode_four(bytes, options, stored.size, pixels.data());
  const Image colours(stored.size);
  const Image fourth(stored.size);
  for (size_t i = 0; i < pixel_count(stored.size); ++i) {
    std::copy_n(&pixels[4 * i], 3, colours.data() + 3 * i);
    std::fill_n(fourth.data() + 3 * i, 3, pixels[4 * i + 3]);
  }
  Image image = make_upright(colours, stored.orientation);
  image.set_fourth_channel(make_upright(fourth, stored.orientation));
  return image;
}

/// libpng's luma, which is rounded down.
void make_png_grey(const Image& image) {
  for (size_t i = 0; i < pixel_count(image.size()); ++i) {
    uint8_t* pixel = image.data() + 3 * i;
    const unsigned luma = (9797U * pixel[0] + 19234U * pixel[1] + 3737U * pixel[2]) >> 15U;
    std::fill_n(pixel, 3, static_cast<uint8_t>(luma));
  }
}

}  // namespace

const char* to_string(ImageFormat format) {
  constexpr std::array kNames = {"JPEG", "PNG", "WebP", "TIFF", "HEIC", "AVIF", "GIF", "BMP"};
  return kNames.at(static_cast<size_t>(format));
}

bool has_image_extension(std::string_view file_name) {
  constexpr std::array kExtensions = {".jpg"sv,   ".jpeg"sv, ".jpe"sv,  ".jif"sv,  ".jfif"sv,
                                      ".pjpeg"sv, ".mpo"sv,  ".png"sv,  ".apng"sv, ".webp"sv,
                                      ".tif"sv,   ".tiff"sv, ".heic"sv, ".heif"sv, ".hif"sv,
                                      ".avif"sv,  ".gif"sv,  ".bmp"sv,  ".dib"sv};
  const std::string name = lower_case(file_name);
  return std::any_of(kExtensions.begin(), kExtensions.end(),
                     [&](std::string_view extension) { return name.ends_with(extension); });
}

ImageHeader read_image_header(std::string_view bytes, const DecodeOptions& options) {
  const ImageFormat format = recognize(bytes);
  const StoredImage stored =
      explained(format, [&] { return codec_for(format).read_header(bytes, options); });
  // A fourth channel is a second image, and both are first read as four bytes a pixel.
  const size_t pixels = options.channels == ImageChannels::kThree
                            ? Image::bytes_for(stored.size)
                            : 2 * Image::bytes_for(stored.size) + 4 * pixel_count(stored.size);
  // Not the larger of the two: the allocator may keep what the codec frees.
  const size_t turning = stored.orientation == 1 ? 0 : pixels;
  return {format, upright_size(stored.size, stored.orientation),
          pixels + stored.work_bytes + turning + kCodecOverhead};
}

Image decode_image(std::string_view bytes, const DecodeOptions& options) {
  const ImageFormat format = recognize(bytes);
  const Codec codec = codec_for(format);
  return explained(format, [&] {
    const StoredImage stored = codec.read_header(bytes, options);
    if (options.channels != ImageChannels::kThree)
      return decode_four_channels(codec, bytes, options, stored);
    Image image(stored.size);
    codec.decode(bytes, options, image);
    if (options.prefer_grey && format == ImageFormat::kPng) make_png_grey(image);
    return make_upright(image, stored.orientation);
  });
}

}  // namespace boxcar
