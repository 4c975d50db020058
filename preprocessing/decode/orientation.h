#pragma once

#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

/// The orientation, 1 to 8, in a block of EXIF data, or failing that in XMP's text. It is 1 if they
/// have none or are damaged: the pixels are still good.
int orientation_in(std::string_view exif, std::string_view xmp);

Size upright_size(Size stored, int orientation);

/// A new image, unless the orientation is 1.
Image make_upright(const Image& stored, int orientation);

}  // namespace boxcar
