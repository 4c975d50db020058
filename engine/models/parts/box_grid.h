#pragma once

#include "engine/input/input_spec.h"
#include "engine/models/parts/graph_tail.h"

namespace boxcar {

/// For a head that places each box relative to a cell of a feature map. Its boxes come map by map,
/// then anchor by anchor, then row by row.
struct BoxGrid {
  enum class Coding {
    kYolox,      ///< The centre's offset in cells, and the logarithm of the size in cells.
    kDistances,  ///< From the cell to the left, top, right and bottom side, in cells.
    kYoloV5,     ///< Logits of the centre's offset, and of the size relative to an anchor.
  };

  int64_t count_boxes() const;
  BoxFormat format() const {
    return coding == Coding::kDistances ? BoxFormat::kXyxy : BoxFormat::kCxcywh;
  }
  /// From [images, boxes, 4 * bins] to [images, boxes, 4], in pixels and in format().
  ValueId decode(GraphTail& tail, ValueId codes) const;

  Coding coding = Coding::kYolox;
  Size image;
  std::vector<int> strides;
  /// For kYoloV5, each map's widths and heights in turn.
  std::vector<std::vector<float>> anchors;
  float offset = 0;  ///< Added to a cell's column and row.
  int bins = 1;      ///< Above 1, each distance is the logits of 0, 1, 2 and so on.
};

}  // namespace boxcar
