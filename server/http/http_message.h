#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "server/base/json.h"

namespace boxcar {

/// What routing needs from a request's head, just as the client sent it.
struct HttpHead {
  std::string method;
  std::string target;
  /// By their names in lower case. Of one that is repeated, the first.
  std::map<std::string, std::string, std::less<>> headers;

  bool has(std::string_view name) const { return headers.contains(name); }
  /// Empty if it is missing.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  HttpHeaders headers;
  std::string error;  ///< The message, if it is an error, for a client that reads another shape.
};

/// What any response to one request gets, whichever part of the server makes it.
struct ResponseStyle {
  HttpHeaders headers;
  /// The JSON of an error, if that is not Boxcar's own.
  std::string (*error_body)(int status, std::string_view message) = nullptr;
};

HttpResponse json_response(const Json& body);

/// {"error": MESSAGE}, for a failure that only HTTP has.
HttpResponse error_response(int status, std::string_view message);

/// The one place where an error becomes an HTTP status.
HttpResponse error_response(const Error& error);

}  // namespace boxcar
