#pragma once

#include "engine/models/detector_graph.h"
#include "engine/models/parts/details.h"
#include "engine/models/parts/fpn.h"

// What a family's builder takes and gives.

namespace boxcar {

/// The inputs of every detector's graph, in order.
struct DetectorInputs {
  ValueId images;      ///< f32 [N, 3, H, W], normalised and padded.
  ValueId sizes;       ///< i32 [N, 2]: height and width before padding.
  ValueId thresholds;  ///< As graph/ops/detection.h defines them.
  /// What an imported backbone makes of the images; empty if the builder is to make its own.
  std::vector<Level> levels;
};

struct Network {
  ValueIds detections;  ///< As graph/ops/detection.h defines them.
  int64_t classes = 0;  ///< How many label ids there are.
  Stages stages;
  BuildDetails details;  ///< Empty for boxes alone. It may refer to the builder's arguments.
};

}  // namespace boxcar
