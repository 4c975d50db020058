#pragma once

#include "engine/input/input_spec.h"

namespace boxcar {

/// A rectangle of an upright image, in whole pixels.
struct ImageRegion {
  int x = 0;
  int y = 0;
  Size size;

  int right() const { return x + size.width; }
  int bottom() const { return y + size.height; }
};

}  // namespace boxcar
