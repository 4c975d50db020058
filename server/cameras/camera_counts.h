#pragma once

#include <cstdint>
#include <string>

namespace boxcar {

/// One camera's figures since the start, for the metrics.
struct CameraCounts {
  std::string name;
  bool connected = false;
  int64_t answered = 0;  ///< Frames.
  int64_t skipped = 0;   ///< Frames whose place a newer one took.
  int64_t failed = 0;    ///< Frames that got an error.
  int64_t outages = 0;   ///< Times that it dropped, stalled or could not be opened.
  int64_t watchers = 0;
  int64_t lost_results = 0;  ///< By slow watchers.
  double delay_seconds = 0;  ///< From the last answered frame's decoding to its result.
};

}  // namespace boxcar
