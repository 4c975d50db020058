#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace boxcar {

struct DownloadProgress {
  std::string file;    ///< Such as "model.safetensors".
  uint64_t done = 0;   ///< Bytes; a resumed download starts above 0.
  uint64_t total = 0;  ///< 0 if the server does not say.
  bool ended = false;  ///< The last call for this file, whether it succeeded or not.
};

/// How a caller watches and stops downloads. Each function may be empty, and is called on the
/// thread that loads the model.
struct DownloadObserver {
  /// Called about ten times a second, and never under HF_HUB_DISABLE_PROGRESS_BARS.
  std::function<void(const DownloadProgress&)> progress;
  /// A line for the log: a retry, or a wait for another process's download.
  std::function<void(const std::string&)> notice;
  /// Polled. Once it is true the download fails with kCancelled, and the next one resumes it.
  std::function<bool()> cancelled;
};

}  // namespace boxcar
