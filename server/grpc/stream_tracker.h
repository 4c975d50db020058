#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/pipeline/pipeline.h"
#include "server/pipeline/tracked_limits.h"
#include "server/tracking/tracker.h"

namespace boxcar {

/// When a frame was taken.
struct StreamTime {
  double seconds = 0;
  bool from_client = false;  ///< If not, it is when the frame arrived.
};

/// Takes the frames of one stream that ask for `track` through the pipeline, and then through one
/// Tracker in the order that they came, whatever order they finish in. It is held by a shared_ptr.
class StreamTracker : public std::enable_shared_from_this<StreamTracker> {
 public:
  /// As Pipeline::submit(), for one thread. `done` waits for the frames before this one.
  void submit(Pipeline& pipeline, Request request, StreamTime time, Pipeline::Callback done);

 private:
  struct Frame {
    double seconds = 0;
    TrackedLimits limits;
    ModelHandle model;
    Pipeline::Callback done;
    std::optional<Reply> reply;
  };

  Frame prepare(const Pipeline& pipeline, Request& request, StreamTime time);
  void finish(Frame& frame, Reply reply);
  void track(const Frame& frame, Detections& found);

  std::optional<bool> time_from_client_;  ///< For submit()'s thread.

  std::mutex mutex_;
  std::deque<Frame> frames_;  ///< Oldest first.
  Tracker tracker_;
  std::vector<std::string> labels_;  ///< Of the model whose boxes `tracker_` has.
  int64_t highest_id_ = 0;
  int64_t earlier_ids_ = 0;  ///< What `highest_id_` was when `tracker_` was made.
};

}  // namespace boxcar
