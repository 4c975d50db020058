#pragma once

#include <memory>
#include <vector>

#include "server/http/route.h"

namespace boxcar {

/// Finds a request's route, and checks that its sender may use it. It knows nothing of sockets.
/// Thread-safe.
class Router {
 public:
  Router(const Services& services, bool on_loopback);

  /// The answer, if the head settles it, so that a doomed upload need not be sent. It completes
  /// `call`.
  Routed route(const HttpHead& head, const std::shared_ptr<CallRecord>& call) const;

  /// For a new connection. Null without TLS.
  std::shared_ptr<const TlsIdentity> tls() const { return services_.certificates.current(); }
  bool ready() const { return services_.ready(); }
  size_t max_image_bytes() const { return services_.pipeline.options().max_image_bytes; }

 private:
  Routed follow(const Route& route, const Match& match, CallRecord& call) const;

  const Services& services_;
  const bool on_loopback_;
  SideThread json_thread_{"boxcar-json"};
  std::vector<Route> routes_;
};

}  // namespace boxcar
