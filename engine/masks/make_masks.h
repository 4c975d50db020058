#pragma once

#include <span>
#include <vector>

#include "engine/masks/mask_rules.h"

namespace boxcar {

/// One image's masks, in the format that was asked for.
struct MadeMasks {
  std::vector<Mask> masks;
  std::vector<Polygons> polygons;
  std::vector<char> is_empty;
};

/// The masks of an image's first detections, at the original's size, on the threads of the
/// ThreadScope. `boxes` are in pixels of the network's input. It fails with kTooLarge rather than
/// take more than mask_bytes() for as many detections as were `reserved`.
MadeMasks make_masks(const MaskSource& source, std::span<const Corners> boxes,
                     const WayBack& way_back, MaskFormat format, int64_t reserved);

/// The most memory that takes.
size_t mask_bytes(Size original, Size padded, int64_t detections, int threads);

}  // namespace boxcar
