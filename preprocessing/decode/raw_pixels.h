#pragma once

#include <cstdint>
#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

enum class PixelFormat { kRgb, kBgr, kGray };

/// Pixels that need no decoding: a byte a channel, top row first. The numbers are as a client
/// sent them, unchecked.
struct RawPixels {
  std::string_view bytes;
  int64_t width = 0;
  int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;
  /// Bytes from the start of one row to the start of the next; 0 if there is no gap. The last
  /// row's gap may be left off.
  int64_t stride = 0;
};

/// Fails unless the numbers are sound and account for the bytes. Reads no pixels.
Size checked_size(const RawPixels& pixels);

/// An RGB copy, which takes Image::bytes_for(size) and no other memory. Checks as above.
Image to_image(const RawPixels& pixels);

}  // namespace boxcar
