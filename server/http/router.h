#pragma once

#include <functional>
#include <variant>

#include "server/http/http_message.h"
#include "server/metrics/metrics.h"
#include "server/pipeline/pipeline.h"

namespace boxcar {

/// What the HTTP routes mean. It knows nothing of sockets. Thread-safe.
class Router {
 public:
  struct Options {
    bool on_loopback = true;
    /// Whether every port is accepting connections, for /healthz.
    std::function<bool()> accepting;
  };

  Router(Pipeline& pipeline, Metrics& metrics, Options options);

  /// The answer, if the head settles it, so that a doomed upload need not be sent. Otherwise a
  /// request that lacks only its image, which is the body.
  std::variant<HttpResponse, Request> route(const HttpHead& head) const;

  /// `done` is called once, on any thread.
  void detect(Request request, std::function<void(HttpResponse)> done) const;

  /// The answer to a request from route() whose body cannot be taken.
  HttpResponse refuse(const Request& request, const Error& error) const;

  size_t max_body_bytes() const { return pipeline_.options().max_image_bytes; }

 private:
  HttpResponse get(std::string_view path) const;
  std::variant<HttpResponse, Request> prepare_detect(const HttpHead& head, std::string_view name,
                                                     std::string_view query) const;

  Pipeline& pipeline_;
  Metrics& metrics_;
  Options options_;
};

}  // namespace boxcar
