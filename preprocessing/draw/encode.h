#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

/// JPEG has no room for a longer side.
inline constexpr int kMaxJpegSide = 65500;

// These write a row at a time, so they need little memory beside the image. Thread-safe.
void write_jpeg(const Image& image, std::FILE* file);
void write_png(const Image& image, std::FILE* file);

/// A copy of RGB pixels, divided by the least whole number that brings them within `longest_side`.
Image reduced(std::string_view pixels, Size size, int longest_side);
/// A JPEG for a live view, which gives up some quality to be small and quick.
std::string preview_jpeg(const Image& image);

}  // namespace boxcar
