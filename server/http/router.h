#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/http/browser_guard.h"
#include "server/http/route.h"

namespace boxcar {

struct RouterOptions {
  /// The other sites whose pages may call the server, from parse_origin().
  std::vector<std::string> cors_origins;
  /// The model behind /v1/vision/detection. It may be empty if there is only one.
  std::string deepstack_model;
};

/// Finds a request's route, and checks that its sender may use it. It knows nothing of sockets.
/// Thread-safe.
class Router {
 public:
  Router(const Services& services, bool on_loopback, const RouterOptions& options);

  /// The answer, if the head settles it, so that a doomed upload need not be sent. It completes
  /// `call`.
  Routed route(const HttpHead& head, const std::shared_ptr<CallRecord>& call) const;
  ResponseStyle style_for(const HttpHead& head) const;

  /// For a new connection. Null without TLS.
  std::shared_ptr<const TlsIdentity> tls() const { return services_.certificates.current(); }
  bool ready() const { return services_.ready(); }
  size_t max_image_bytes() const { return services_.pipeline.options().max_image_bytes; }

 private:
  /// Without a `key`, a route that may have one in its form waits for that.
  Routed find(const HttpHead& head, const std::shared_ptr<CallRecord>& call,
              const std::optional<std::string>& key) const;
  Routed follow(const Route& route, const Match& match, CallRecord& call,
                const std::string& key) const;
  /// Reads the body, and routes the request again with the key that is in it. Until then nothing
  /// is said about the server, not even whether it has the model.
  Pending await_key(const HttpHead& head, const std::shared_ptr<CallRecord>& call,
                    Right right) const;
  HttpResponse refuse(const std::shared_ptr<const CallRecord>& call, const Error& error) const;

  const Services& services_;
  const BrowserGuard browser_guard_;
  SideThread json_thread_{"boxcar-json"};
  std::vector<Route> routes_;
};

}  // namespace boxcar
