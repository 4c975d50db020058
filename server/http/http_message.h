#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace boxcar {

/// What routing needs from a request's head, just as the client sent it.
struct HttpHead {
  std::string method;
  std::string target;
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::string content_type;
  std::string content_encoding;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

/// {"error": MESSAGE}, for a failure that only HTTP has.
HttpResponse error_response(int status, std::string_view message);

/// The one place where an error becomes an HTTP status.
HttpResponse error_response(const Error& error);

}  // namespace boxcar
