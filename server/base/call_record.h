#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/batching/clock.h"
#include "server/base/log.h"

namespace boxcar {

/// What the log says of one gRPC call or HTTP request, whatever it asks for.
struct CallRecord {
  /// Takes the values of the x-request-id and traceparent headers. One that is malformed counts as
  /// missing, and a missing id is made up.
  CallRecord(const char* protocol, std::string peer, std::string_view request_id,
             std::string_view traceparent);

  LogFields fields() const;

  const char* protocol;
  std::string peer;
  std::string request_id;  ///< Safe to send back as a header.
  std::string trace_id;
  std::string parent_id;
  std::string method;    ///< Ours, and never the client's text.
  std::string key_name;  ///< Never the key.
};

/// Who is waiting for an answer, and for how long.
struct Caller {
  std::shared_ptr<const CallRecord> call;
  TimePoint deadline = kNoDeadline;
  std::stop_token cancelled;
};

}  // namespace boxcar
