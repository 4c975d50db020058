#pragma once

#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

/// The orientation, 1 to 8, in a block of EXIF data, or failing that in XMP's text. It is 1 if they
/// have none or are damaged: the pixels are still good.
int orientation_in(std::string_view exif, std::string_view xmp);

Size upright_size(Size stored, int orientation);

/// Which corner of the stored image is the top left of the upright one.
inline bool starts_at_right(int orientation) {
  return orientation == 2 || orientation == 3 || orientation >= 7;
}
inline bool starts_at_bottom(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

/// A new image, unless the orientation is 1.
Image make_upright(const Image& stored, int orientation);

}  // namespace boxcar
