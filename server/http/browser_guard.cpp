#include "server/http/browser_guard.h"

#include <arpa/inet.h>

#include "engine/base/ascii.h"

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

}  // namespace

std::optional<HttpResponse> refuse_foreign_page(const HttpHead& head, bool on_loopback) {
  const std::string host = lower_case(head.header("host"));
  if (on_loopback && head.has("host") && !names_loopback(host)) {
    return error_response(
        403, cat("this server is on loopback, and refuses the Host ", quote(head.header("host")),
                 ". Call it as localhost or 127.0.0.1"));
  }
  if (head.has("origin")) {
    const std::string origin = lower_case(head.header("origin"));
    // A proxy in front may have taken TLS off.
    if (origin != "http://" + host && origin != "https://" + host) {
      return error_response(403, cat("requests from pages at ", quote(head.header("origin")),
                                     " are refused. Call Boxcar from your own server"));
    }
  }
  return std::nullopt;
}

}  // namespace boxcar
