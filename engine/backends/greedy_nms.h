#pragma once

#include "engine/backends/box_lists.h"

namespace boxcar {

/// Which boxes can suppress each other.
enum class Within { kGroup, kAll };

/// NMS in plain loops, of candidates that are best first. At most `most` survive.
Candidates greedy_nms(const Candidates& candidates, float threshold, size_t most, Within within);

}  // namespace boxcar
