#pragma once

#include <string>
#include <string_view>

#include "preprocessing/decode/codecs/image_bytes.h"

// These walk a PNG's chunks themselves, because libpng reaches one that follows the pixels only by
// decoding, and inflates every text that it meets.

namespace boxcar {

/// From 1 to 8, from the places where Pillow looks.
int png_orientation(std::string_view file);

/// The most bits that the sBIT chunk gives a colour channel, or 0.
int png_declared_bits(std::string_view file);

/// A short file with only the header and the chunks that the functions above look at.
std::string png_without_pixels(const ImageBytes& file);

}  // namespace boxcar
