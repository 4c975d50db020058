#include "server/http/router.h"

#include <algorithm>
#include <set>

#include "server/base/parsing.h"
#include "server/http/browser_guard.h"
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

void check_body_is_bare(const HttpHead& head) {
  if (head.header("content-type").starts_with("multipart/")) {
    fail(Code::kUnsupported,
         "send the image itself as the body and not a form: curl --data-binary @photo.jpg");
  }
  const std::string_view encoding = head.header("content-encoding");
  if (!encoding.empty() && encoding != "identity") {
    fail(Code::kUnsupported, "send the body as it is, without the Content-Encoding ",
         quote(encoding));
  }
}

Router::Router(const Services& services, bool on_loopback)
    : services_(services), on_loopback_(on_loopback) {
  for (const std::vector<Route>& group :
       {detector_routes(services), camera_routes(services), server_routes(services),
        inference_routes(services, json_thread_)}) {
    routes_.insert(routes_.end(), group.begin(), group.end());
  }
}

Routed Router::route(const HttpHead& head, const std::shared_ptr<CallRecord>& call) const {
  if (auto refusal = refuse_foreign_page(head, on_loopback_)) return *std::move(refusal);

  const std::string_view target = head.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::vector<std::string_view> parts = split_all(path, '/');
  Match match{
      .head = head, .query = target.substr(std::min(path.size() + 1, target.size())), .call = call};
  std::set<std::string> allowed;
  for (const Route& route : routes_) {
    if (!matches(route.pattern, parts, match)) continue;
    if (route.method == (head.method == "HEAD" ? "GET" : head.method))
      return follow(route, match, *call);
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

Routed Router::follow(const Route& route, const Match& match, CallRecord& call) const {
  call.method = route.method + ' ' + route.pattern;
  const HttpHead& head = match.head;
  const auto check_key = [&keys = services_.keys, right = route.right,
                          key = key_in(head.header("authorization"), head.header("x-api-key"))] {
    return keys.check(key, right);
  };
  const auto refusal = error_of([&] { call.key_name = check_key(); });
  if (refusal)
    return error_response(*services_.pipeline.refuse({.call = match.call}, *refusal).error);
  Routed routed;
  if (const auto error = error_of([&] { routed = route.handle(match); }))
    return error_response(*error);
  if (auto* streamed = std::get_if<Streamed>(&routed)) streamed->check_key = check_key;
  return routed;
}

}  // namespace boxcar
