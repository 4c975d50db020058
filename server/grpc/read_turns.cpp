#include "server/grpc/read_turns.h"

#include <utility>

namespace boxcar {
namespace {

/// Flow control lets this much of a stream in whether it is read or not.
constexpr size_t kSmallFrameBytes = size_t{1} << 20U;
/// Frames on their way in get one part in so many of the budget.
constexpr size_t kBudgetParts = 8;
/// gRPC does not tell a stream that is sending from one that is idle; only time does. While other
/// frames are arriving, a long turn is more likely a busy link.
constexpr Seconds kQuietTurn{1};
constexpr Seconds kLongestTurn{5};

}  // namespace

void ReadTurns::ask(const void* stream, size_t bytes, Start start) {
  if (bytes <= kSmallFrameBytes) {
    start();
    return;
  }
  waiting_.push_back({stream, bytes, std::move(start)});
  start_waiting();
}

void ReadTurns::finish(const void* stream) {
  if (turns_.erase(stream) == 0) return;
  last_finish_ = steady_now();
  start_waiting();
}

void ReadTurns::check_time(TimePoint now) {
  const Seconds longest = now - last_finish_ > kQuietTurn ? kQuietTurn : kLongestTurn;
  const size_t idle =
      std::erase_if(turns_, [&](const auto& turn) { return now - turn.second.start > longest; });
  // Twice as many each time, so that a crowd of idle streams is soon passed.
  start_waiting(2 * idle);
}

bool ReadTurns::may_hold(size_t bytes) const {
  if (bytes <= kSmallFrameBytes) return true;
  const SchedulerGauges gauges = pipeline_.gauges();
  return gauges.memory_reserved <= gauges.memory_budget / 2;
}

bool ReadTurns::has_room(size_t bytes) const {
  if (turns_.empty()) return true;
  for (const auto& [stream, turn] : turns_) bytes += turn.bytes;
  const SchedulerGauges gauges = pipeline_.gauges();
  return bytes <= gauges.memory_budget / kBudgetParts &&
         gauges.memory_reserved + bytes <= gauges.memory_budget;
}

void ReadTurns::start_waiting(size_t least) {
  size_t started = 0;
  while (!waiting_.empty() && (started < least || has_room(waiting_.front().bytes))) {
    const Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    if (!next.start()) continue;
    turns_[next.stream] = {next.bytes, steady_now()};
    ++started;
  }
}

}  // namespace boxcar
