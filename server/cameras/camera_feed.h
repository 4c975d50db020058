#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>

#include "server/cameras/camera_counts.h"
#include "server/cameras/camera_options.h"
#include "server/cameras/cameras.h"
#include "server/pipeline/pipeline.h"
#include "server/video/video_reader.h"

namespace boxcar {

/// A frame that waits for the model. Its index and its time carry on across reconnections.
struct CameraFrame {
  VideoFrame video;
  TimePoint arrival;
  std::shared_ptr<void> reservation;  ///< Its pixels' share of the memory budget.
  std::optional<Error> refusal;       ///< If there was no room, in which case it has no pixels.
};

struct CameraOutage {
  int64_t number = 0;  ///< From 1.
  std::string reason;  ///< With nothing of the URL.
};

/// Keeps one camera open, and holds its newest frame. Thread-safe.
class CameraFeed {
 public:
  /// Nothing means that it has been stopped.
  using News = std::variant<std::monostate, CameraFrame, CameraOutage>;

  CameraFeed(const CameraOptions& camera, Seconds timeout, Pipeline& pipeline);

  /// Reads as fast as the camera sends, and opens it again whenever it fails, until it is stopped.
  void run(const std::stop_token& stop);

  /// Waits for an outage, or until `due` and then for a frame.
  News wait(TimePoint due, const std::stop_token& stop);
  /// If the camera is down, wait() says so once more.
  void repeat_outage();

  void describe(CameraStatus& status) const;
  void count(CameraCounts& counts) const;

 private:
  /// Until the source ends or fails.
  void read(const std::stop_token& stop);
  void hold(VideoFrame frame, bool is_first);
  void note_outage(const Error& error);

  const CameraOptions& camera_;
  const Seconds timeout_;
  Pipeline& pipeline_;
  const bool is_file_;  ///< A recording is played at its own pace, over and over.

  // For the thread in run().
  int64_t frames_ = 0;
  double seconds_ = 0;
  double source_seconds_ = 0;  ///< The last frame's time as its source gave it.
  TimePoint last_arrival_;
  TimePoint connected_at_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<CameraFrame> newest_;
  bool connected_ = false;
  CameraOutage outage_;  ///< The last one.
  bool outage_is_news_ = false;
  int64_t skipped_ = 0;
};

}  // namespace boxcar
