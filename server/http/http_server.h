#pragma once

#include <memory>

#include "server/http/router.h"
#include "server/listener/listener.h"

namespace boxcar {

struct HttpOptions {
  int max_connections = 1024;
  /// The longest wait for a request's head, for more of its body, or for a response to be taken.
  Seconds timeout{30};
};

/// Serves a router on a listener's connections, on a thread of its own, from construction until
/// stop(). The listener and the router must outlive it. Not thread-safe.
class HttpServer {
 public:
  HttpServer(Listener& listener, const Router& router, const HttpOptions& options);
  ~HttpServer();

  /// Closes the port and waits for answers to be sent. Any not ready by `until` become a 503.
  void stop(TimePoint until);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
