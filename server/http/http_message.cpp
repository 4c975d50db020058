#include "server/http/http_message.h"

namespace boxcar {
namespace {

int to_status(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
      return 400;
    case Code::kUnauthenticated:
      return 401;
    case Code::kPermissionDenied:
      return 403;
    case Code::kDropped:
      return 409;
    case Code::kNotFound:
      return 404;
    case Code::kTooLarge:
      return 413;
    case Code::kUnsupported:
      return 415;
    case Code::kResourceExhausted:
      return 429;
    case Code::kCancelled:
      return 499;  // nginx's code for a client that has gone.
    case Code::kUnavailable:
      return 503;
    case Code::kDeadlineExceeded:
      return 504;
    case Code::kInternal:
      break;
  }
  return 500;
}

}  // namespace

HttpResponse json_response(const Json& body) { return {.body = json_text(body) + '\n'}; }

HttpResponse error_response(int status, std::string_view message) {
  const Datum body = Datum::map({"error"}, {Datum::string(std::string(message))});
  HttpResponse response{.status = status, .body = datum_json(body) + '\n'};
  response.error = message;
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse error_response(const Error& error) {
  return error_response(to_status(error.code()), error.what());
}

}  // namespace boxcar
