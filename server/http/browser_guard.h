#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/http_message.h"

namespace boxcar {

/// As a browser writes it in the Origin header. Fails unless `text` is one site's
/// SCHEME://HOST[:PORT].
std::string parse_origin(std::string_view text);

/// Keeps other sites' pages from using the server through a browser, and answers for those that the
/// operator has named (CORS). Thread-safe.
class BrowserGuard {
 public:
  /// `origins` come from parse_origin().
  BrowserGuard(bool on_loopback, std::vector<std::string> origins);

  /// A 403 for a request that another site's page may have had a browser send. Any page can POST a
  /// form to any address with no preflight, which its Origin gives away. It can also point its own
  /// name at loopback, and then only the Host does. A named page's preflight is answered here too,
  /// since it never has a key.
  std::optional<HttpResponse> intercept(const HttpHead& head) const;

  /// What lets a named page read the response, whatever that turns out to be.
  HttpHeaders response_headers(const HttpHead& head) const;

 private:
  bool is_from_named_page(const HttpHead& head) const;

  bool on_loopback_;
  std::vector<std::string> origins_;
};

}  // namespace boxcar
