#include "server/grpc/event_loop.h"

#include <utility>

#include <grpc/support/time.h>
#include <grpcpp/alarm.h>

namespace boxcar {

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue)
    : queue_(std::move(queue)), thread_([this] { run(); }) {}

EventLoop::~EventLoop() { stop(); }

void* EventLoop::tag(Handler handler) { return new Handler(std::move(handler)); }

void EventLoop::discard(void* tag) { delete static_cast<Handler*>(tag); }

void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  // An alarm for "now" would be rounded up to the next millisecond; one in the past rings at once.
  const auto alarm = std::make_shared<grpc::Alarm>();
  alarm->Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC),
             tag([alarm, work = std::move(work)](bool) { work(); }));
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

void EventLoop::run() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) {
    const std::unique_ptr<Handler> handler(static_cast<Handler*>(tag));
    // A handler may start another operation, which is an error on a queue that is shut down.
    if (!stopped_) (*handler)(ok);
  }
}

}  // namespace boxcar
