#pragma once

#include <cstdio>

#include "preprocessing/device/image.h"

namespace boxcar {

/// JPEG has no room for a longer side.
inline constexpr int kMaxJpegSide = 65500;

// These write a row at a time, so they need little memory beside the image. Thread-safe.
void write_jpeg(const Image& image, std::FILE* file);
void write_png(const Image& image, std::FILE* file);

}  // namespace boxcar
