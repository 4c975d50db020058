#pragma once

#include <cstdint>
#include <vector>

#include "preprocessing/decode/region.h"
#include "preprocessing/device/image.h"

namespace boxcar {

struct Tiling {
  /// Fails on a side or an overlap that is out of range.
  void check() const;

  int64_t side = 0;  ///< In pixels. 0 is no tiles.
  float overlap = 0.2F;
};

/// Row by row. The last of a row or a column is moved back to end at the image's edge, so all have
/// one size and can share batches. Fails with kTooLarge if there would be more than `most`.
std::vector<ImageRegion> tile_grid(Size image, const Tiling& tiling, int64_t most);

/// A copy of a part of the image, with its fourth channel if it has one.
Image crop(const Image& image, const ImageRegion& region);

}  // namespace boxcar
