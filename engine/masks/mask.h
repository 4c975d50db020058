#pragma once

#include <string>
#include <vector>

#include "engine/input/input_spec.h"

namespace boxcar {

/// COCO's compressed run lengths, column by column, as pycocotools reads them.
struct Mask {
  Size size;
  std::string counts;
};

/// The outlines of a mask's pieces, each x1, y1, x2, y2 and so on. A pixel is inside if its centre
/// is. A hole is part of its piece's outline, which reaches it by a cut of no width.
using Polygons = std::vector<std::vector<float>>;

/// How a request wants its masks.
enum class MaskFormat { kRle, kPolygons, kNone };

/// What a graph says of a mask, and whose rule makes pixels of it.
enum class MaskKind {
  kNone,
  kUltralytics,  ///< Weights of prototype maps. Their sum is resized, and counts where above 0.
  kYoloV5,       ///< Likewise, but the sum's sigmoid is resized, and counts where above a half.
  kTorchvision,  ///< A square of probabilities, pasted by paste_masks_in_image's rule.
  kDetectron2,   ///< Likewise, by detectron2's rule.
};

inline bool has_prototypes(MaskKind kind) {
  return kind == MaskKind::kUltralytics || kind == MaskKind::kYoloV5;
}

/// The pixels of column `x` from row `top` up to `bottom`. A mask's strips come from left to right
/// and then downwards, and those of one column do not touch.
struct Strip {
  int x = 0;
  int top = 0;
  int bottom = 0;
};

}  // namespace boxcar
