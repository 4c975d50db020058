#include "preprocessing/decode/decode.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/formats.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

using namespace std::string_view_literals;

Image decode_four_channels(const Codec& codec, std::string_view bytes, const DecodeOptions& options,
                           const StoredImage& stored) {
  if (codec.decode_four == nullptr) fail_without_four_channels();
  std::vector<uint8_t> pixels(4 * pixel_count(stored.size));
  codec.decode_four(bytes, options, stored.size, pixels.data());
  const Image colours(stored.size);
  const Image fourth(stored.size);
  split_four_channels(pixels.data(), colours, fourth);
  Image image = make_upright(colours, stored.orientation);
  image.set_fourth_channel(make_upright(fourth, stored.orientation));
  return image;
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
  const ImageFormat format = recognize_format(bytes);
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
  const ImageFormat format = recognize_format(bytes);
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
