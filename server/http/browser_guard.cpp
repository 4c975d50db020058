#include "server/http/browser_guard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

#include "engine/base/ascii.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

/// `host` is in lower case, and may have a port.
bool names_loopback(const std::string& host) {
  if (host == "[::1]" || host.starts_with("[::1]:")) return true;
  const std::string name = host.substr(0, host.find(':'));
  if (name == "localhost" || name.ends_with(".localhost")) return true;
  in_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 &&
         ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET;
}

bool is_made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']'))
    return is_made_of(host.substr(1, host.size() - 2), "0123456789abcdef:");
  return is_made_of(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
}

HttpResponse preflight_response(const HttpHead& head) {
  HttpResponse response{.status = 204};
  HttpHeaders& headers = response.headers;
  headers.emplace_back("Access-Control-Allow-Methods", "GET, HEAD, POST, PUT");
  headers.emplace_back("Access-Control-Max-Age", "600");
  const std::string_view wanted = head.header("access-control-request-headers");
  if (!wanted.empty()) headers.emplace_back("Access-Control-Allow-Headers", wanted);
  // Chrome asks this when a public page calls a private address.
  if (head.has("access-control-request-private-network"))
    headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  return response;
}

}  // namespace

std::string parse_origin(std::string_view text) {
  require(text.find('*') == std::string_view::npos && text != "null", quote(text),
          " would let in pages that you do not know. Name each site, as in https://example.com");
  std::string origin = lower_case(text);
  if (origin.ends_with('/')) origin.pop_back();
  const size_t mark = origin.find("://");
  const std::string scheme = origin.substr(0, mark);
  std::string host = mark == std::string::npos ? "" : origin.substr(mark + 3);
  std::string port;
  if (const size_t colon = host.rfind(':'); colon != std::string::npos && !host.ends_with(']')) {
    port = host.substr(colon + 1);
    host.resize(is_made_of(port, "0123456789") ? colon : 0);
  }
  require(is_made_of(scheme, "abcdefghijklmnopqrstuvwxyz0123456789+.-") && is_host(host),
          "expected a page's origin with no path, such as http://localhost:3000, got ",
          quote(text));
  origin = cat(scheme, "://", host);
  if (port.empty()) return origin;
  const int64_t number = with_context("the port", [&] { return parse_integer(port, 1, 65535); });
  // A browser leaves the scheme's own port out.
  const bool is_usual = (scheme == "http" && number == 80) || (scheme == "https" && number == 443);
  return is_usual ? origin : cat(origin, ':', number);
}

BrowserGuard::BrowserGuard(bool on_loopback, std::vector<std::string> origins)
    : on_loopback_(on_loopback), origins_(std::move(origins)) {}

bool BrowserGuard::is_from_named_page(const HttpHead& head) const {
  return std::ranges::find(origins_, lower_case(head.header("origin"))) != origins_.end();
}

std::optional<HttpResponse> BrowserGuard::intercept(const HttpHead& head) const {
  const std::string host = lower_case(head.header("host"));
  if (on_loopback_ && head.has("host") && !names_loopback(host)) {
    return error_response(
        403, cat("this server is on loopback, and refuses the Host ", quote(head.header("host")),
                 ". Call it as localhost or 127.0.0.1"));
  }
  if (!head.has("origin")) return std::nullopt;
  if (is_from_named_page(head)) {
    if (head.method != "OPTIONS" || !head.has("access-control-request-method")) return std::nullopt;
    return preflight_response(head);
  }
  const std::string origin = lower_case(head.header("origin"));
  // A proxy in front may have taken TLS off.
  if (origin == "http://" + host || origin == "https://" + host) return std::nullopt;
  return error_response(403, cat("requests from pages at ", quote(head.header("origin")),
                                 " are refused. Name the page's site with --cors-origin"));
}

HttpHeaders BrowserGuard::response_headers(const HttpHead& head) const {
  HttpHeaders headers;
  // A cache must not give one site's response to another.
  if (!origins_.empty()) headers.emplace_back("Vary", "Origin");
  if (is_from_named_page(head)) {
    headers.emplace_back("Access-Control-Allow-Origin", head.header("origin"));
    headers.emplace_back("Access-Control-Expose-Headers",
                         "X-Request-Id, Retry-After, Inference-Header-Content-Length");
  }
  return headers;
}

}  // namespace boxcar
