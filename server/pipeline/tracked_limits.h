#pragma once

#include <cstdint>

#include "engine/models/detections.h"
#include "server/pipeline/request_options.h"

namespace boxcar {

/// The limits that a user asked for, which hold after the tracker. The model runs with wider ones,
/// so that an object keeps its id while it scores low, or while others outscore it.
struct TrackedLimits {
  /// Takes them out of `options`, and leaves those to run the model with. `usual` is the model's
  /// threshold, and `least` the lowest that it takes. A lower one is left for the model to refuse.
  static TrackedLimits take_from(RequestOptions& options, float usual, float least);

  /// Keeps as many of the best as were asked for.
  void cut(Detections& found) const;

  float threshold = 0;
  int64_t max_detections = 0;
};

}  // namespace boxcar
