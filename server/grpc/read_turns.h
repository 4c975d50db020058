#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>

#include "server/pipeline/pipeline.h"

namespace boxcar {

/// Has streams of large frames take turns to read, so that the frames on their way in fit in the
/// memory budget. gRPC buffers a whole message once it is asked to read one, and until then flow
/// control keeps it with the client. For the event loop's thread only.
class ReadTurns {
 public:
  /// Starts the read, or returns false if the stream has ended.
  using Start = std::function<bool()>;

  explicit ReadTurns(const Pipeline& pipeline) : pipeline_(pipeline) {}

  /// Calls `start` once there is room for a frame of about `bytes`, which may be at once.
  void ask(const void* stream, size_t bytes, Start start);
  /// Ends the stream's turn, if it has one.
  void finish(const void* stream);
  /// Ends the turns of streams that have had nothing to send. Call it a few times a second.
  void check_time(TimePoint now);

  /// Whether a frame of this size may wait outside the pipeline, where the budget does not see it.
  bool may_hold(size_t bytes) const;

 private:
  struct Waiting {
    const void* stream;
    size_t bytes;
    Start start;
  };
  struct Turn {
    size_t bytes;
    TimePoint start;
  };

  bool has_room(size_t bytes) const;
  /// As many as there is room for, and at least `least`.
  void start_waiting(size_t least = 0);

  const Pipeline& pipeline_;
  std::deque<Waiting> waiting_;
  std::map<const void*, Turn> turns_;
  TimePoint last_finish_;
};

}  // namespace boxcar
