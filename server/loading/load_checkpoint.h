#pragma once

#include <string>
#include <vector>

#include "engine/models/checkpoint/checkpoint.h"
#include "server/loading/download_observer.h"
#include "server/loading/model_source.h"

namespace boxcar {

struct LoadOptions {
  std::vector<std::string> overrides;  ///< Each is --set's KEY=VALUE; the last for a key wins.
  int threads = 1;                     ///< For reading the weights.
  DownloadObserver downloads;
};

/// Downloads what is not cached yet, and reads the model's weights and settings. An error names
/// the file or the source that it concerns.
Checkpoint load_checkpoint(const ModelSource& source, const LoadOptions& options);

}  // namespace boxcar
