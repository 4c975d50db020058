#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/pipeline/request.h"

namespace boxcar {

/// One frame's answer, which its watchers share.
struct CameraResult {
  std::string camera;
  int64_t frame = 0;   ///< From 0. It counts the frames that were passed over, and never goes back.
  double seconds = 0;  ///< From the camera's first frame. It never goes back either.
  Reply reply;         ///< With `error`, the frame failed or the camera is down.
  std::string picture;   ///< The frame as a JPEG, perhaps reduced, for a watcher that asked.
  bool tracked = false;  ///< The tracker saw the frame, even if it has no detections.
};
using CameraResultHandle = std::shared_ptr<const CameraResult>;

struct CameraStatus {
  std::string name;
  std::string model;
  bool connected = false;
  std::string error;  ///< Why it is not. It has nothing of the URL.
};

struct WatchOptions {
  bool track = false;  ///< With `serve --track`, every watcher gets ids.
  bool pictures = false;
};

/// One watcher's place at a camera, which keeps its last few results: a slow watcher loses the
/// oldest. Thread-safe. Once it is destroyed, its `wake` is neither running nor called again.
class CameraWatch {
 public:
  virtual ~CameraWatch() = default;
  /// The oldest result that is kept, or null. It never waits.
  virtual CameraResultHandle take() = 0;
};

/// The cameras that the operator named, as the protocols see them. Thread-safe.
class Cameras {
 public:
  virtual ~Cameras() = default;

  virtual std::vector<CameraStatus> list() const = 0;
  /// `wake` is called on another thread whenever there is a new result to take. It must be quick,
  /// and must not destroy the watch. The name may be empty if there is one camera. Fails with
  /// kNotFound, or with kResourceExhausted if there are too many watchers.
  virtual std::unique_ptr<CameraWatch> watch(std::string_view camera, const WatchOptions& options,
                                             std::function<void()> wake) = 0;
};

}  // namespace boxcar
