#pragma once

#include <memory>

#include "server/listener/listener.h"
#include "server/metrics/metrics.h"
#include "server/pipeline/pipeline.h"

namespace boxcar {

struct GrpcOptions {
  /// Frames of one stream that have been read and not yet answered.
  int max_stream_frames = 8;
};

/// Serves boxcar.v1.Detector, health and reflection on a listener's connections, from construction
/// until stop(). The objects that it is given must outlive it. announce_readiness() is thread-safe.
class GrpcServer {
 public:
  GrpcServer(Listener& listener, Pipeline& pipeline, Metrics& metrics, const GrpcOptions& options);
  ~GrpcServer();

  /// Tells health Watches that Pipeline::ready() has changed.
  void announce_readiness();

  /// Has each stream and Watch end with UNAVAILABLE, once it has answered what it has read.
  void end_streams();

  /// Waits for open calls until `until`, cuts off any that are left, and closes the port.
  void stop(TimePoint until);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
