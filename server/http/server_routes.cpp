// What says how the server is, and what is built into it.

#include "engine/formats/text/yaml.h"
#include "server/base/json.h"
#include "server/http/route.h"

namespace boxcar {

/// The build generates this from the files that CMakeLists.txt names.
std::string_view embedded_file(std::string_view name);

namespace {

/// The page runs nothing but its own scripts, and talks to nothing but this server.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src blob: data:; media-src blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

Route page_file(const char* path, const char* name, const char* type) {
  return {"GET", path, Right::kNone, [=](const Match&) {
            return HttpResponse{.content_type = cat(type, "; charset=utf-8"),
                                .body = std::string(embedded_file(cat("page/", name))),
                                .headers = {{"Content-Security-Policy", kPagePolicy},
                                            {"Cache-Control", "no-cache"}}};
          }};
}

Route health(const Services& services, const char* path, bool needs_ready, const char* body) {
  return {"GET", path, Right::kNone, [=, &services](const Match&) {
            const std::string failure = services.failure();
            if (!failure.empty()) fail(Code::kUnavailable, failure);
            if (needs_ready && !services.ready()) {
              fail(Code::kUnavailable,
                   "the server is loading its models, has none that loads, or is stopping");
            }
            return HttpResponse{.body = cat(body, '\n')};
          }};
}

HttpResponse metrics(const Services& services) {
  const auto tls = services.certificates.current();
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = services.metrics.scrape(services.pipeline.gauges(),
                                          tls ? std::optional(tls->expiry) : std::nullopt)};
}

HttpResponse openapi(const Match&) {
  static const std::string document =
      datum_json(parse_yaml(std::string(embedded_file("openapi.yaml"))));
  return {.body = document + '\n'};
}

}  // namespace

std::vector<Route> server_routes(const Services& services) {
  return {health(services, "/healthz", false, R"({"status":"ok"})"),
          health(services, "/readyz", true, R"({"status":"ok"})"),
          health(services, "/v2/health/live", false, R"({"live":true})"),
          health(services, "/v2/health/ready", true, R"({"ready":true})"),
          {"GET", "/metrics", Right::kUse, [&](const Match&) { return metrics(services); }},
          {"GET", "/openapi.json", Right::kNone, openapi},
          page_file("/", "index.html", "text/html"),
          page_file("/page.css", "page.css", "text/css"),
          page_file("/page.js", "page.js", "text/javascript"),
          page_file("/details.js", "details.js", "text/javascript"),
          page_file("/boxes.js", "boxes.js", "text/javascript"),
          page_file("/cameras.js", "cameras.js", "text/javascript"),
          page_file("/calls.js", "calls.js", "text/javascript")};
}

}  // namespace boxcar
