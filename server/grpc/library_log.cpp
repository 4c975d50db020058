#include "server/grpc/library_log.h"

#include <atomic>
#include <cstdlib>

#include <grpc/support/log.h>

#include "engine/base/text.h"
#include "engine/batching/clock.h"
#include "server/base/log.h"

namespace boxcar {

void take_over_grpc_log() {
  // Someone who is tracing gRPC wants every line.
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  gpr_set_log_function(
      [](gpr_log_func_args* line) { log_now_and_then(quote(line->message, 400)); });
}

void log_now_and_then(std::string_view message) {
  static std::atomic<TimePoint> last;
  TimePoint before = last;
  const TimePoint now = steady_now();
  if (now - before < Seconds(1) || !last.compare_exchange_strong(before, now)) return;
  log_event(LogLevel::kWarning, cat("gRPC: ", message));
}

}  // namespace boxcar
