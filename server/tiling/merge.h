#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "engine/base/arithmetic.h"
#include "engine/models/detections.h"
#include "preprocessing/decode/region.h"

namespace boxcar {

/// A run length is 32 bits, and one may cover the whole image.
inline constexpr int64_t kMostMaskPixels = std::numeric_limits<uint32_t>::max();

/// One run of the model, on a tile or on the whole image.
struct TilePass {
  /// The size of the pixels that the model was given.
  Size seen_size() const {
    return {static_cast<int>(ceil_div(region.size.height, reduction)),
            static_cast<int>(ceil_div(region.size.width, reduction))};
  }

  ImageRegion region;
  int reduction = 1;  ///< Each of those pixels stands for so many along a side.
  Detections found;   ///< In those pixels. Masks are run lengths.
};

struct MergeOptions {
  Size image;
  MaskFormat masks = MaskFormat::kNone;
  int64_t most_detections = 0;  ///< 0 is all.
  size_t most_mask_bytes = ~size_t{0};
};

/// What the passes found, in the image's pixels and best first, with each object once. It changes
/// their detections. Its time grows with their number, and not with its square.
Detections merge_passes(std::span<TilePass> passes, const MergeOptions& options);

/// The most that so many detections take, before and while they are merged, apart from masks.
size_t merge_bytes(size_t detections, int keypoints);

/// Fails with kTooLarge and the cure if masks take more than was `reserved` for them.
void check_mask_bytes(size_t bytes, size_t reserved);

}  // namespace boxcar
