#pragma once

#include "engine/input/way_back.h"
#include "engine/masks/soft_mask.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// What a graph gave for the masks of a batch, and which of its images is meant.
struct MaskSource {
  MaskKind kind = MaskKind::kNone;
  Tensor rows;        ///< [N, D, P] weights, or [N, D, M, M] probabilities.
  Tensor prototypes;  ///< [N, h, w, P], if the kind has any.
  Size padded;        ///< The input that the prototypes cover.
  int64_t image = 0;
};

/// A detection's mask, by its framework's rule. Its `box` is in pixels of the network's input.
SoftMask soft_mask_of(const MaskSource& source, int64_t detection, const Corners& box,
                      const WayBack& way_back);

}  // namespace boxcar
