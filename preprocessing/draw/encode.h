#pragma once

#include <string>

#include "preprocessing/device/image.h"

namespace boxcar {

/// JPEG has no room for a longer side.
inline constexpr int kMaxJpegSide = 65500;

// Each returns the bytes of a file. Thread-safe.
std::string encode_jpeg(const Image& image, int quality = 92);
std::string encode_png(const Image& image);

}  // namespace boxcar
