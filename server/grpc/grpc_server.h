#pragma once

#include <memory>

#include "server/inference/services.h"
#include "server/listener/listener.h"

namespace boxcar {

struct GrpcOptions {
  /// Frames of one stream that have been read and not yet answered.
  int max_stream_frames = 8;
  int max_connections = 4096;
  /// For a unary call's request. gRPC shows no progress, so it has to allow for a slow link.
  Seconds read_timeout{300};
  /// For a response to be taken.
  Seconds write_timeout{60};
  /// How long a connection may have no call, and a stream no frame.
  Seconds idle_timeout{3600};
  /// After about this long, a client is told to make its next calls on a new connection. 0 is
  /// never.
  Seconds max_connection_age{0};
};

/// Serves boxcar.v1.Detector, the Open Inference Protocol, health and reflection on a listener's
/// connections, from construction until stop(). The objects that it is given must outlive it.
/// announce_readiness() is thread-safe.
class GrpcServer {
 public:
  GrpcServer(Listener& listener, const Services& services, const GrpcOptions& options);
  ~GrpcServer();

  /// Tells health Watches that Services::ready() has changed.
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
