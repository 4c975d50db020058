#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

#include "server/cameras/camera_counts.h"
#include "server/cameras/camera_options.h"
#include "server/cameras/cameras.h"

namespace boxcar {

class LiveCamera;
class Pipeline;

/// A server's cameras. They can be listed and watched before they are started. It must outlive its
/// watches, and `options` and `pipeline` must outlive it.
class CameraSet final : public Cameras {
 public:
  CameraSet(const CameraSetOptions& options, Pipeline& pipeline);
  ~CameraSet() override;  ///< Stops, and waits for the frames that are in a running batch.

  /// Fails unless each camera has a model that takes its options. If `more_may_come`, a camera may
  /// wait for its model.
  void check_models(bool more_may_come);
  /// Opens the cameras. Call it once.
  void start();
  /// Ends the decoders, and drops the frames that are queued. It does not wait.
  void stop() { stop_.request_stop(); }

  std::vector<CameraStatus> list() const override;
  std::unique_ptr<CameraWatch> watch(std::string_view camera, const WatchOptions& options,
                                     std::function<void()> wake) override;
  std::vector<CameraCounts> counts() const;

 private:
  LiveCamera& find(std::string_view name) const;

  const CameraSetOptions& options_;
  Pipeline& pipeline_;
  std::stop_source stop_;
  std::atomic<int> watchers_ = 0;
  std::vector<std::unique_ptr<LiveCamera>> cameras_;
};

}  // namespace boxcar
