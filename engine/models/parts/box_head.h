#pragma once

#include <optional>

#include "engine/models/parts/box_grid.h"
#include "engine/models/parts/details.h"

namespace boxcar {

/// What a network says of each box. Each is [images, boxes, columns].
struct BoxTables {
  ValueId boxes = 0;
  ValueId scores = 0;  ///< One column if there are labels, and otherwise one for each class.
  std::optional<ValueId> objectness;
  std::optional<ValueId> labels;  ///< A negative one marks padding.
  /// In radians. The boxes are then rotated, in kCxcywh, and suppressed as Ultralytics does.
  std::optional<ValueId> angles;
};

/// The end of a detector that scores a list of boxes: decoding, the threshold and NMS.
struct BoxHead {
  enum class Scores { kAsTheyAre, kSigmoid, kSoftmax };
  enum class Background { kNone, kFirst, kLast };

  /// Gives "detections". `sizes` and `thresholds` are as graph/ops/detection.h defines them.
  ValueIds append(GraphTail& tail, BoxTables tables, ValueId sizes, ValueId thresholds) const;

  /// The label ids, which count a background that comes first, but not one that comes last.
  int classes = 0;
  bool transposed = false;  ///< The tables are [images, columns, boxes].
  /// With either activation, the objectness gets a sigmoid.
  Scores scores = Scores::kAsTheyAre;
  Background background = Background::kNone;
  bool each_class = false;  ///< A box is a candidate for every class, and not only for its best.
  std::optional<BoxGrid> grid;
  BoxFormat box_format = BoxFormat::kXyxy;
  bool normalized_boxes = false;
  std::optional<float> nms_threshold;  ///< Within each class.
  int most = 0;
};

/// A graph's outputs from its "detections", after any last NMS across classes at that IoU. The
/// `details` of what is left follow the counts, in DetailValues' order, so the masks come last.
ValueIds finish_detections(GraphTail& tail, ValueIds detections,
                           std::optional<float> across_classes, const BuildDetails& details = {});

}  // namespace boxcar
