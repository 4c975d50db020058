#include "server/grpc/call.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace boxcar {
namespace {

class UnaryCall final : public Call {
 public:
  using Call::Call;

 private:
  void begin() override {
    read_request([this](grpc::ByteBuffer& bytes) {
      method_.read(bytes, caller_).start(check_room(), on_loop([this](Answer answer) {
                                           answer.error ? finish(*answer.error)
                                                        : finish_with(std::move(answer.message));
                                         }));
    });
  }
};

std::shared_ptr<Call> make_call(CallEnvironment& environment, const Method& method) {
  if (method.kind == Method::Kind::kStream) return make_stream_call(environment, method);
  if (method.kind == Method::Kind::kCameraWatch) return make_camera_call(environment, method);
  if (method.kind == Method::Kind::kHealthWatch) return make_watch_call(environment, method);
  if (method.kind == Method::Kind::kReflection) return make_reflection_call(environment, method);
  return std::make_shared<UnaryCall>(environment, method);
}

}  // namespace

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

void Call::serve(CallEnvironment& environment, const Method& method, const Ask& ask) {
  const std::shared_ptr<Call> call = make_call(environment, method);
  // This comes when the status is sent, the client cancels, the deadline passes or the connection
  // closes. It comes after the arrival, and never for a call that does not arrive.
  void* const on_done = EventLoop::tag([call](bool) {
    call->ended_.request_stop();
    call->count_sent(call->unsent_bytes_);
    call->end();
    call->environment_.open_calls.remove(call);
  });
  call->context_.AsyncNotifyWhenDone(on_done);

  ask(&call->context_, &call->stream_, EventLoop::tag([call, ask, on_done](bool arrived) {
    if (!arrived) return EventLoop::discard(on_done);
    serve(call->environment_, call->method_, ask);
    call->environment_.open_calls.add(call);
    call->arrive();
  }));
}

void Call::arrive() {
  const auto record = std::make_shared<CallRecord>("grpc", context_.peer(), header("x-request-id"),
                                                   header("traceparent"));
  record->method = method_.name;
  // Without a deadline, this is centuries, which after() turns into kNoDeadline.
  caller_ = {record, after(steady_now(), context_.deadline() - std::chrono::system_clock::now()),
             ended_.get_token()};
  // Not among the headers, since gRPC's clients never retry a call that has sent them any.
  context_.AddTrailingMetadata("x-request-id", record->request_id);

  const auto refusal = error_of([&] { record->key_name = check_key(); });
  if (!refusal) return begin();
  environment_.services.pipeline.refuse({.call = record}, *refusal);
  finish(*refusal);
}

std::optional<Error> Call::check_room() const {
  if (method_.right == Right::kNone || environment_.unsent_bytes <= environment_.most_unsent_bytes)
    return std::nullopt;
  return Error(Code::kResourceExhausted,
               "too many answers are waiting for clients to read them; retry later");
}

void Call::count_sent(size_t bytes) {
  bytes = std::min(bytes, unsent_bytes_);
  unsent_bytes_ -= bytes;
  environment_.unsent_bytes -= bytes;
}

std::string Call::check_key() const {
  const ApiKeys& keys = environment_.services.keys;
  if (!keys.required()) return "";
  return keys.check(key_in(header("authorization"), header("x-api-key")), method_.right);
}

std::string_view Call::header(std::string_view name) const {
  const auto found = context_.client_metadata().find({name.data(), name.size()});
  if (found == context_.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

void* Call::then(EventLoop::Handler handler) {
  return EventLoop::tag([self = shared_from_this(), handler = std::move(handler)](bool ok) {
    if (handler) handler(ok);
  });
}

void Call::read(std::function<void(grpc::ByteBuffer*)> next) {
  stream_.Read(&incoming_, then([this, next = std::move(next)](bool ok) {
    grpc::ByteBuffer bytes;
    bytes.Swap(&incoming_);
    if (!finished_) next(ok ? &bytes : nullptr);
  }));
}

void Call::read_request(std::function<void(grpc::ByteBuffer&)> next) {
  expire_at(
      after(steady_now(), environment_.options.read_timeout),
      {grpc::DEADLINE_EXCEEDED, "the request came too slowly. The limit is --grpc-read-timeout"});
  read([this, next = std::move(next)](grpc::ByteBuffer* bytes) {
    expire_at(kNoDeadline);
    if (bytes == nullptr) return finish({grpc::INVALID_ARGUMENT, "the call has no request"});
    next(*bytes);
  });
}

void Call::write(std::string message, std::function<void()> next) {
  start_sending();
  const size_t bytes = message.size();
  stream_.Write(to_buffer(std::move(message)), then([this, bytes, next = std::move(next)](bool ok) {
                  sent_by_ = kNoDeadline;
                  count_sent(bytes);
                  finished_ = finished_ || !ok;
                  if (!finished_) next();
                }));
}

void Call::write_headers(std::function<void()> next) {
  start_sending();
  stream_.SendInitialMetadata(then([this, next = std::move(next)](bool ok) {
    sent_by_ = kNoDeadline;
    finished_ = finished_ || !ok;
    if (!finished_) next();
  }));
}

void Call::finish_with(std::string message) {
  if (std::exchange(finished_, true)) return;
  start_sending();
  stream_.WriteAndFinish(to_buffer(std::move(message)), {}, grpc::Status::OK, then());
}

void Call::finish(const grpc::Status& status) {
  if (std::exchange(finished_, true)) return;
  start_sending();
  stream_.Finish(status, then());
}

void Call::finish(const Error& error) {
  // Its status is a full queue's too. This is gRPC's own way to say "do not retry".
  if (error.code() == Code::kTooLarge && !finished_) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", "-1");
  }
  finish(to_status(error));
}

void Call::expire_at(TimePoint time, grpc::Status status) {
  expiry_ = time;
  on_expiry_ = std::move(status);
}

void Call::check_time(TimePoint now) {
  // No status can pass a message that the client has not taken.
  if (now > std::min(sent_by_, cut_off_)) return context_.TryCancel();
  if (now > expiry_ && sent_by_ == kNoDeadline) finish(on_expiry_);
  on_tick();
}

Respond Call::on_loop(std::function<void(Answer)> next) {
  // Only a weak reference, so that a batch which is still running does not hold up a shutdown.
  return
      [loop = environment_.loop, weak = weak_from_this(), next = std::move(next)](Answer answer) {
        loop->post([weak, next, answer = std::move(answer)]() mutable {
          const std::shared_ptr<Call> call = weak.lock();
          if (!call || call->finished_ || call->ended_.stop_requested()) return;
          call->unsent_bytes_ += answer.message.size();
          call->environment_.unsent_bytes += answer.message.size();
          next(std::move(answer));
        });
      };
}

}  // namespace boxcar
