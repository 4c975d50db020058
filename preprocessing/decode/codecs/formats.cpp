#include "preprocessing/decode/codecs/formats.h"

#include <algorithm>

#include "preprocessing/decode/codecs/heif_boxes.h"

namespace boxcar {

using namespace std::string_view_literals;

ImageFormat recognize_format(std::string_view bytes) {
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

ImageFormat recognize_format(const ImageBytes& bytes) {
  constexpr size_t kRoomForBrands = 4096;
  return recognize_format(bytes.piece(0, kRoomForBrands));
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

void split_four_channels(const uint8_t* pixels, const Image& colours, const Image& fourth) {
  for (size_t i = 0; i < pixel_count(colours.size()); ++i) {
    std::copy_n(&pixels[4 * i], 3, colours.data() + 3 * i);
    std::fill_n(fourth.data() + 3 * i, 3, pixels[4 * i + 3]);
  }
}

void make_png_grey(const Image& image) {
  for (size_t i = 0; i < pixel_count(image.size()); ++i) {
    uint8_t* pixel = image.data() + 3 * i;
    const unsigned luma = (9797U * pixel[0] + 19234U * pixel[1] + 3737U * pixel[2]) >> 15U;
    std::fill_n(pixel, 3, static_cast<uint8_t>(luma));
  }
}

}  // namespace boxcar
