#include "server/pipeline/tracked_limits.h"

#include <utility>

#include "engine/base/error.h"
#include "server/tracking/tracker.h"

namespace boxcar {

TrackedLimits TrackedLimits::take_from(RequestOptions& options, float usual, float least) {
  const float threshold = options.threshold.value_or(usual);
  // The pipeline will see only the wider limits, so it cannot check these.
  require(threshold >= 0 && threshold <= 1, "the threshold must be from 0 to 1, not ", threshold);
  require(options.max_detections >= 0, "max_detections must not be negative");
  options.track = false;
  options.threshold = Tracker::threshold_to_detect_at(threshold, least);
  return {threshold, std::exchange(options.max_detections, 0)};
}

void TrackedLimits::cut(Detections& found) const {
  if (max_detections > 0) found.keep_best(max_detections);
}

}  // namespace boxcar
