#include "server/http/router.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "server/http/browser_guard.h"
#include "server/http/query.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

/// NAME, still escaped, if `path` is /v1/models/NAME/detect.
std::optional<std::string_view> model_in(std::string_view path) {
  constexpr std::string_view kBefore = "/v1/models/";
  constexpr std::string_view kAfter = "/detect";
  if (!path.starts_with(kBefore)) return std::nullopt;
  path.remove_prefix(kBefore.size());
  if (!path.ends_with(kAfter)) return std::nullopt;
  path.remove_suffix(kAfter.size());
  return path;
}

HttpResponse wrong_method(const HttpHead& head, const char* allowed) {
  HttpResponse response =
      error_response(405, cat("this route takes ", allowed, ", and not ", quote(head.method)));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

void check_body_is_bare(const HttpHead& head) {
  if (head.content_type.starts_with("multipart/")) {
    fail(Code::kUnsupported,
         "send the image itself as the body and not a form: curl --data-binary @photo.jpg");
  }
  if (!head.content_encoding.empty() && head.content_encoding != "identity") {
    fail(Code::kUnsupported, "send the image as it is, without the Content-Encoding ",
         quote(head.content_encoding));
  }
}

std::string milliseconds(Seconds time) {
  return json_number(std::chrono::duration<float, std::milli>(time).count());
}

/// The line that `boxcar detect` prints, with the model and the timings added.
HttpResponse to_response(const Reply& reply) {
  if (reply.error) return error_response(*reply.error);
  std::string object = reply_json(reply.id, reply);
  object.pop_back();  // The closing brace.
  const Timings& timings = reply.timings;
  return {.body = cat(object, R"(,"model":)", json_string(reply.model),            //
                      R"(,"timings":{"queue_ms":)", milliseconds(timings.queue),   //
                      R"(,"decode_ms":)", milliseconds(timings.decode),            //
                      R"(,"preprocess_ms":)", milliseconds(timings.preprocess),    //
                      R"(,"inference_ms":)", milliseconds(timings.inference),      //
                      R"(,"postprocess_ms":)", milliseconds(timings.postprocess),  //
                      R"(,"total_ms":)", milliseconds(timings.total), "}}\n")};
}

}  // namespace

Router::Router(Pipeline& pipeline, Metrics& metrics, Options options)
    : pipeline_(pipeline), metrics_(metrics), options_(std::move(options)) {}

std::variant<HttpResponse, Request> Router::route(const HttpHead& head) const {
  if (auto refusal = refuse_foreign_page(head, options_.on_loopback)) return *std::move(refusal);

  const std::string_view target = head.target;
  const std::string_view path = target.substr(0, target.find('?'));
  if (const auto name = model_in(path)) {
    if (head.method != "POST") return wrong_method(head, "POST");
    return prepare_detect(head, *name, target.substr(std::min(path.size() + 1, target.size())));
  }
  if (path == "/healthz" || path == "/readyz" || path == "/metrics") {
    if (head.method != "GET" && head.method != "HEAD") return wrong_method(head, "GET, HEAD");
    return get(path);
  }
  return error_response(404, cat("there is no route ", quote(path), ". There are POST ",
                                 "/v1/models/NAME/detect, and GET /healthz, /readyz and /metrics"));
}

HttpResponse Router::get(std::string_view path) const {
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_.scrape(pipeline_.gauges())};
  }
  if (!options_.accepting()) {
    return error_response(503,
                          "the server cannot accept connections. Raise its limit on open files");
  }
  for (const ModelHandle& model : pipeline_.models()) {
    const std::string failure = model->device->failure();
    if (!failure.empty()) return error_response(503, failure);
  }
  if (path == "/readyz" && !pipeline_.ready()) {
    return error_response(503, "the server is loading its models, or stopping");
  }
  return {.body = "{\"status\":\"ok\"}\n"};
}

std::variant<HttpResponse, Request> Router::prepare_detect(const HttpHead& head,
                                                           std::string_view name,
                                                           std::string_view query) const {
  std::string model;
  try {
    model = pipeline_.find_model(percent_decode(name))->name;
    check_body_is_bare(head);
    Request request = parse_detect_query(query);
    request.model = model;
    return request;
  } catch (const Error& error) {
    return refuse({.model = model}, error);
  }
}

void Router::detect(Request request, std::function<void(HttpResponse)> done) const {
  pipeline_.submit(std::move(request),
                   [done = std::move(done)](const Reply& reply) { done(to_response(reply)); });
}

HttpResponse Router::refuse(const Request& request, const Error& error) const {
  metrics_.count_refusal(request.model, error.code());
  return error_response(error);
}

}  // namespace boxcar
