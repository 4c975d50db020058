#pragma once

#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

/// The orientation, 1 to 8, in a block of EXIF data. It is 1 if the block has none or is damaged:
/// the pixels are still good.
int exif_orientation(std::string_view exif);

Size upright_size(Size stored, int orientation);

/// A new image, unless the orientation is 1.
Image make_upright(const Image& stored, int orientation);

}  // namespace boxcar
