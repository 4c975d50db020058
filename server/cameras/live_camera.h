#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "server/cameras/camera_audience.h"
#include "server/cameras/camera_feed.h"
#include "server/pipeline/model_table.h"
#include "server/tracking/tracker.h"

namespace boxcar {

/// One camera's way from frames to watchers. One thread reads, and another takes the newest frame
/// through the pipeline. A camera never has two frames there, so cameras and requests take turns.
/// Thread-safe.
class LiveCamera {
 public:
  LiveCamera(const CameraOptions& options, Seconds timeout, Pipeline& pipeline);

  const CameraOptions& options() const { return options_; }

  /// Fails unless it has a model among `models` that takes its options. If `more_may_come`, the
  /// model need not be there yet.
  void check_model(const ModelTable& models, bool more_may_come);
  /// The destructor waits for the threads, so `stop` must come first.
  void start(const std::stop_token& stop);

  std::unique_ptr<CameraWatch> watch(const WatchOptions& options, std::function<void()> wake,
                                     std::shared_ptr<void> ticket);
  CameraStatus status() const;
  CameraCounts counts() const;

 private:
  void run(const std::stop_token& stop);
  void answer(CameraFrame frame, const std::stop_token& stop);
  void publish_failure(const Error& error);
  std::shared_ptr<CameraResult> result(Reply reply) const;
  CameraResultHandle result(const Error& error) const;
  ModelHandle find_model();
  std::string model_name() const;

  const CameraOptions& options_;
  Pipeline& pipeline_;
  const std::shared_ptr<const CallRecord> call_;
  CameraFeed feed_;
  CameraAudience audience_;

  // For the thread in run().
  Tracker tracker_;
  int64_t frame_ = 0;
  double seconds_ = 0;
  TimePoint quiet_until_;  ///< No failed frame is logged before this.

  mutable std::mutex mutex_;
  /// Once it is known it stays, so that a second model's arrival does not leave it in doubt.
  std::string model_;
  CameraCounts counts_;

  std::jthread reading_;
  std::jthread detecting_;
};

/// Whether the pipeline's reply is to a camera's frame, and not to a client's request.
bool is_from_camera(const Reply& reply);

}  // namespace boxcar
