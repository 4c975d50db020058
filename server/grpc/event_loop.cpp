#include "server/grpc/event_loop.h"

#include <utility>

#include <grpc/support/time.h>

namespace boxcar {
namespace {

gpr_timespec next_tick() {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(250, GPR_TIMESPAN));
}

}  // namespace

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, std::function<void()> tick)
    : queue_(std::move(queue)), tick_(std::move(tick)), thread_([this] { run(); }) {}

EventLoop::~EventLoop() { stop(); }

void* EventLoop::tag(Handler handler) { return new Handler(std::move(handler)); }

void EventLoop::discard(void* tag) { delete static_cast<Handler*>(tag); }

void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  posted_.push_back(std::move(work));
  // The loop looks at what is posted before it sleeps, so it need not wake itself.
  if (std::this_thread::get_id() == loop_thread_ || std::exchange(ringing_, true)) return;
  // An alarm for "now" would be rounded up to the next millisecond; one in the past rings at once.
  alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &alarm_);
}

void EventLoop::stop() {
  if (!thread_.joinable()) return;
  post([this] {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    queue_->Shutdown();
  });
  thread_.join();
}

void EventLoop::run_posted(bool alarm_rang) {
  std::unique_lock lock(mutex_);
  loop_thread_ = std::this_thread::get_id();
  if (alarm_rang) ringing_ = false;
  while (!posted_.empty()) {
    std::deque<std::function<void()>> all = std::exchange(posted_, {});
    lock.unlock();
    for (; !all.empty(); all.pop_front()) {
      if (!stopped_) all.front()();
    }
    lock.lock();
    if (ringing_) return;  // The rest can wait for its alarm, so that gRPC's events get a turn.
  }
}

void EventLoop::run() {
  gpr_timespec tick = next_tick();
  while (true) {
    void* tag = nullptr;
    bool ok = false;
    const auto status = queue_->AsyncNext(&tag, &ok, tick);
    if (status == grpc::CompletionQueue::SHUTDOWN) return;
    const bool has_event = status == grpc::CompletionQueue::GOT_EVENT;
    if (has_event && tag != &alarm_) {
      const std::unique_ptr<Handler> handler(static_cast<Handler*>(tag));
      // A handler may start another operation, which is an error on a queue that is shut down.
      if (!stopped_) (*handler)(ok);
    }
    if (gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), tick) >= 0) {
      if (!stopped_) tick_();
      tick = next_tick();
    }
    run_posted(has_event && tag == &alarm_);
  }
}

}  // namespace boxcar
