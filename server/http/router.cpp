#include "server/http/router.h"

#include <algorithm>
#include <set>

#include "server/base/parsing.h"
#include "server/http/form_key.h"
#include "server/http/image_upload.h"
#include "server/http/multipart.h"
#include "server/http/query.h"

namespace boxcar {
namespace {

bool matches(std::string_view pattern, const std::vector<std::string_view>& path, Match& match) {
  const std::vector<std::string_view> wanted = split_all(pattern, '/');
  match.parts.clear();
  return std::ranges::equal(wanted, path, [&](std::string_view part, std::string_view given) {
    if (!part.starts_with('{')) return part == given;
    match.parts[part.substr(1, part.size() - 2)] = given;
    return true;
  });
}

}  // namespace

std::string Match::part(std::string_view name) const {
  const auto found = parts.find(name);
  return found == parts.end() ? "" : percent_decode(found->second);
}

void check_body_is_not_compressed(const HttpHead& head) {
  const std::string_view encoding = head.header("content-encoding");
  if (!encoding.empty() && encoding != "identity") {
    fail(Code::kUnsupported, "send the body as it is, without the Content-Encoding ",
         quote(encoding));
  }
}

void check_body_is_bare(const HttpHead& head) {
  const std::string type = media_type(head.header("content-type"));
  if (type.starts_with("multipart/")) {
    fail(Code::kUnsupported, "this route takes no ", quote(type),
         ". POST the image, or a multipart/form-data with it, to /v1/models/NAME/detect");
  }
  check_body_is_not_compressed(head);
}

Router::Router(const Services& services, bool on_loopback, const RouterOptions& options)
    : services_(services), browser_guard_(on_loopback, options.cors_origins) {
  for (const std::vector<Route>& group :
       {detector_routes(services, json_thread_), camera_routes(services), server_routes(services),
        inference_routes(services, json_thread_),
        deepstack_routes(services, json_thread_, options.deepstack_model),
        torchserve_routes(services, json_thread_), hugging_face_routes(services, json_thread_)}) {
    routes_.insert(routes_.end(), group.begin(), group.end());
  }
}

ResponseStyle Router::style_for(const HttpHead& head) const {
  ResponseStyle style{browser_guard_.response_headers(head)};
  if (head.target.starts_with("/v1/vision/")) style.error_body = deepstack_error;
  if (head.target.starts_with("/predictions/")) style.error_body = torchserve_error;
  return style;
}

Routed Router::route(const HttpHead& head, const std::shared_ptr<CallRecord>& call) const {
  if (auto answer = browser_guard_.intercept(head)) return *std::move(answer);
  const std::string key = key_in(head.header("authorization"), head.header("x-api-key"));
  const bool lacks_key = key.empty() && services_.keys.required();
  return find(head, call, lacks_key ? std::nullopt : std::optional(key));
}

Routed Router::find(const HttpHead& head, const std::shared_ptr<CallRecord>& call,
                    const std::optional<std::string>& key) const {
  const std::string_view target = head.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::vector<std::string_view> parts = split_all(path, '/');
  Match match{
      .head = head, .query = target.substr(std::min(path.size() + 1, target.size())), .call = call};
  std::set<std::string> allowed;
  for (const Route& route : routes_) {
    if (!matches(route.pattern, parts, match)) continue;
    if (route.method == (head.method == "HEAD" ? "GET" : head.method)) {
      call->method = route.method + ' ' + route.pattern;
      if (!key && route.key_place == KeyPlace::kHeaderOrForm)
        return await_key(head, call, route.right);
      return follow(route, match, *call, key.value_or(""));
    }
    allowed.insert(route.method == "GET" ? "GET, HEAD" : route.method);
  }
  if (allowed.empty()) {
    return error_response(404, cat("there is no route ", quote(path), ". To detect, POST to ",
                                   "/v1/models/NAME/detect; /openapi.json lists the others"));
  }
  HttpResponse response = error_response(
      405, cat("this route takes ", join(allowed), ", and not ", quote(head.method)));
  response.headers.emplace_back("Allow", join(allowed));
  return response;
}

Routed Router::follow(const Route& route, const Match& match, CallRecord& call,
                      const std::string& key) const {
  const auto check_key = [&keys = services_.keys, right = route.right, key] {
    return keys.check(key, right);
  };
  if (const auto refusal = error_of([&] { call.key_name = check_key(); }))
    return refuse(match.call, *refusal);
  Routed routed;
  if (const auto error = error_of([&] { routed = route.handle(match); }))
    return error_response(*error);
  if (auto* streamed = std::get_if<Streamed>(&routed)) streamed->check_key = check_key;
  return routed;
}

Pending Router::await_key(const HttpHead& head, const std::shared_ptr<CallRecord>& call,
                          Right right) const {
  const std::string content_type(head.header("content-type"));
  const auto run = [this, head, call, content_type](Body body, const Caller& caller,
                                                    const Pending::Done& done) {
    const std::string key = key_in_form(content_type, body.bytes);
    if (key.empty()) {
      return done(refuse(call, {Code::kUnauthenticated,
                                "this server needs an API key; send it as the form's field "
                                "api_key, or as the header 'Authorization: Bearer KEY'"}));
    }
    Routed routed = find(head, call, key);
    if (auto* pending = std::get_if<Pending>(&routed))
      return pending->run(std::move(body), caller, done);
    done(std::get<HttpResponse>(std::move(routed)));
  };
  const auto shows_key = [this, call, content_type, right](std::string_view start) {
    const std::string key = key_in_form(content_type, start);
    if (!key.empty()) call->key_name = services_.keys.check(key, right);
    return !key.empty();
  };
  return {run,
          max_image_bytes() + kFormSlackBytes,
          kLargeImageCure,
          true,
          [this, call](const Error& error) { return refuse(call, error); },
          shows_key};
}

HttpResponse Router::refuse(const std::shared_ptr<const CallRecord>& call,
                            const Error& error) const {
  services_.pipeline.refuse({.call = call}, error);
  return error_response(error);
}

}  // namespace boxcar
