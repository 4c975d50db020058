#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace boxcar {

struct HttpReply {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  ///< Names in lower case.

  /// Empty, or nothing, if the header is missing.
  std::string header(std::string_view name) const;
  std::optional<uint64_t> number(std::string_view name) const;

  /// How many seconds the server wants left before the next attempt; 0 if it does not say.
  uint64_t seconds_to_wait() const;

  bool is_success() const { return status == 200 || status == 206; }
  /// Whether asking again later may help.
  bool is_temporary_failure() const { return status >= 500 || status == 429 || status == 408; }
};

struct HttpRequest {
  std::string url;
  /// Sent as a bearer token to `url`'s own scheme, host and port, and to no other.
  std::string token;
  long timeout_seconds = 10;  ///< For connecting, and for any silence after that.
  uint64_t from_byte = 0;

  /// Receives a successful reply's body, piece by piece. Without it the request is a HEAD.
  std::function<void(const HttpReply&, std::string_view)> on_body;
  /// Sees each redirect, and returns false to take it as the answer.
  std::function<bool(const HttpReply&)> on_redirect;
  /// Called at least once a second. It ends the request by throwing, as `on_body` may.
  std::function<void()> on_tick;
};

/// HTTP and HTTPS through libcurl, which keeps connections open between requests and obeys the
/// usual proxy variables. Not thread-safe.
class HttpClient {
 public:
  HttpClient();

  /// Follows redirects. Any status is a reply; a failure of the network is kUnavailable.
  HttpReply send(const HttpRequest& request);

 private:
  HttpReply send_once(const HttpRequest& request, const std::string& url, bool with_token);

  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// The scheme, host and port: all of a URL that is safe to show, since the rest may hold a
/// password or a signature.
std::string origin_of(const std::string& url);

/// Percent-encodes all but letters, digits and -._~.
std::string url_encode(std::string_view text);
/// The same, but it keeps slashes.
std::string url_encode_path(std::string_view path);

}  // namespace boxcar
