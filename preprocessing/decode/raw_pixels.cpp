#include "preprocessing/decode/raw_pixels.h"

#include <cstring>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

int64_t row_bytes(const RawPixels& pixels) {
  return pixels.width * (pixels.format == PixelFormat::kGray ? 1 : 3);
}

int64_t stride_of(const RawPixels& pixels) {
  return pixels.stride == 0 ? row_bytes(pixels) : pixels.stride;
}

}  // namespace

Size checked_size(const RawPixels& pixels) {
  require(pixels.width > 0 && pixels.height > 0, "raw pixels need a width and a height; got ",
          pixels.width, 'x', pixels.height);
  if (pixels.width > kMaxImageSide || pixels.height > kMaxImageSide) {
    fail(Code::kTooLarge, "the raw pixels are ", pixels.width, 'x', pixels.height,
         ", and the limit is ", kMaxImageSide, " pixels a side; send a smaller image");
  }
  const int64_t row = row_bytes(pixels);
  const int64_t stride = stride_of(pixels);
  require(stride >= row && stride <= INT32_MAX, "the raw pixels' stride is ", stride,
          ", but a row takes ", row, " bytes; give the bytes from one row to the next, or 0");
  const int64_t most = stride * pixels.height;
  const auto given = static_cast<int64_t>(pixels.bytes.size());
  require(given >= most - (stride - row) && given <= most, "raw pixels of ", pixels.width, 'x',
          pixels.height, " at ", stride, " bytes a row take ", most, " bytes, but there are ",
          given, "; check the width, height, format and stride");
  return {static_cast<int>(pixels.height), static_cast<int>(pixels.width)};
}

Image to_image(const RawPixels& pixels) {
  Image image(checked_size(pixels));
  const int64_t width = pixels.width;
  parallel_ranges(pixels.height, (1 << 18) / width, [&](int64_t y, int64_t end) {
    for (; y < end; ++y) {
      const auto* in =
          reinterpret_cast<const uint8_t*>(pixels.bytes.data()) + y * stride_of(pixels);
      uint8_t* out = image.row(y);
      uint8_t* const last = out + 3 * width;
      if (pixels.format == PixelFormat::kRgb) {
        std::memcpy(out, in, 3 * width);
      } else if (pixels.format == PixelFormat::kGray) {
        for (; out < last; out += 3) std::memset(out, *in++, 3);
      } else {
        for (; out < last; out += 3, in += 3) {
          out[0] = in[2];
          out[1] = in[1];
          out[2] = in[0];
        }
      }
    }
  });
  return image;
}

}  // namespace boxcar
