#include "server/grpc/call.h"

#include <chrono>
#include <utility>

#include "server/grpc/messages.h"

namespace boxcar {

void OpenCalls::add(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.insert(call);
}

void OpenCalls::remove(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
  if (calls_.empty()) emptied_.notify_all();
}

std::set<std::shared_ptr<Call>> OpenCalls::snapshot() const {
  const std::lock_guard lock(mutex_);
  return calls_;
}

void OpenCalls::wait_until_empty(TimePoint until) const {
  std::unique_lock lock(mutex_);
  emptied_.wait_until(lock, until, [this] { return calls_.empty(); });
}

void Call::serve(const Factory& make) {
  const std::shared_ptr<Call> call = make();
  // This comes when the status is sent, the client cancels, the deadline passes or the connection
  // closes. It comes after the arrival, and never for a call that does not arrive.
  void* const on_done = EventLoop::tag([call](bool) {
    call->ended_.request_stop();
    call->environment_.open_calls.remove(call);
  });
  call->context_.AsyncNotifyWhenDone(on_done);

  void* const on_arrival = EventLoop::tag([call, make, on_done](bool arrived) {
    if (!arrived) return EventLoop::discard(on_done);
    serve(make);
    call->environment_.open_calls.add(call);
    call->begin();
  });
  call->request(call->environment_.loop->queue(), on_arrival);
}

void* Call::then(EventLoop::Handler handler) {
  return EventLoop::tag([self = shared_from_this(), handler = std::move(handler)](bool ok) {
    if (handler) handler(ok);
  });
}

void Call::detect(grpc::ByteBuffer& message, std::function<void(Reply)> done) {
  // Only a weak reference, so that a batch which is still running does not hold up a shutdown.
  const auto deliver = [loop = environment_.loop, weak = weak_from_this(),
                        done = std::move(done)](Reply reply) {
    loop->post([weak, done, reply = std::move(reply)]() mutable {
      const std::shared_ptr<Call> call = weak.lock();
      if (call && !call->ended_.stop_requested()) done(std::move(reply));
    });
  };

  grpc::ByteBuffer bytes;
  bytes.Swap(&message);
  Request request;
  try {
    read_request(bytes, request);
  } catch (const Error& error) {
    environment_.metrics.count_refusal("", error.code());
    return deliver({.id = std::move(request.id), .error = error});
  }
  request.deadline = deadline();
  request.cancelled = ended_.get_token();
  environment_.pipeline.submit(std::move(request), deliver);
}

TimePoint Call::deadline() const {
  // Without a deadline, this is centuries, which after() turns into kNoDeadline.
  return after(steady_now(), context_.deadline() - std::chrono::system_clock::now());
}

}  // namespace boxcar
