#include "server/pipeline/request_log.h"

#include "server/base/json.h"

namespace boxcar {
namespace {

constexpr size_t kLongestLoggedId = 200;

}  // namespace

const char* status_label(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
      return "invalid_argument";
    case Code::kNotFound:
      return "not_found";
    case Code::kTooLarge:
      return "too_large";
    case Code::kResourceExhausted:
      return "resource_exhausted";
    case Code::kDeadlineExceeded:
      return "deadline_exceeded";
    case Code::kCancelled:
      return "cancelled";
    case Code::kUnavailable:
      return "unavailable";
    case Code::kUnsupported:
      return "unsupported";
    case Code::kUnauthenticated:
      return "unauthenticated";
    case Code::kPermissionDenied:
      return "permission_denied";
    case Code::kDropped:
      return "dropped";
    case Code::kInternal:
      break;
  }
  return "internal";
}

const char* status_label(const std::optional<Error>& error) {
  return error ? status_label(error->code()) : "ok";
}

void log_request(const Reply& reply) {
  LogFields fields = reply.call ? reply.call->fields() : LogFields();
  if (!reply.model.empty()) fields.emplace_back("model", reply.model);
  if (reply.version >= 0) fields.emplace_back("version", reply.version);
  if (!reply.id.empty()) fields.emplace_back("id", reply.id.substr(0, kLongestLoggedId));
  fields.emplace_back("status", status_label(reply.error));
  fields.emplace_back("total_ms", in_milliseconds(reply.timings.total));
  if (reply.error) {
    fields.emplace_back("error", reply.error->what());
  } else {
    fields.emplace_back("queue_ms", in_milliseconds(reply.timings.queue));
    fields.emplace_back("inference_ms", in_milliseconds(reply.timings.inference));
    fields.emplace_back("batch_size", int64_t{reply.batch_size});
    if (reply.outputs.empty()) {
      fields.emplace_back("detections", std::ssize(reply.detections));
    }
  }
  const bool our_fault = reply.error && reply.error->code() == Code::kInternal;
  log_event(our_fault ? LogLevel::kError : LogLevel::kInfo, "request", fields);
}

}  // namespace boxcar
