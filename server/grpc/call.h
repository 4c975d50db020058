#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include "server/grpc/event_loop.h"
#include "server/grpc/grpc_server.h"
#include "server/grpc/method.h"
#include "server/grpc/read_turns.h"

namespace boxcar {

class Call;

/// The calls that have arrived and not yet ended. Thread-safe.
class OpenCalls {
 public:
  void add(const std::shared_ptr<Call>& call);
  void remove(const std::shared_ptr<Call>& call);
  std::set<std::shared_ptr<Call>> snapshot() const;
  void wait_until_empty(TimePoint until) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable emptied_;
  std::set<std::shared_ptr<Call>> calls_;
};

/// What a server's calls share.
struct CallEnvironment {
  const Services& services;
  GrpcOptions options;
  /// Shared with the pipeline's callbacks, which can come after the server has gone.
  std::shared_ptr<EventLoop> loop;
  OpenCalls open_calls;
  size_t most_unsent_bytes = 0;
  // For the loop's thread only.
  size_t unsent_bytes = 0;  ///< Of answers that clients have not taken.
  ReadTurns read_turns{services.pipeline};
  int watches = 0;
  int reflections = 0;
  bool ending_streams = false;
};

/// One RPC. It lives until gRPC is done with it, and is used on the event loop's thread only.
///
/// gRPC is told that every method is a stream both ways, which on the wire is all the same. It then
/// hands over a call with its headers, so that a key is checked before the request is read, and a
/// slow request can be timed.
class Call : public std::enable_shared_from_this<Call> {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  /// Asks gRPC for the next call of one method.
  using Ask = std::function<void(grpc::ServerContext*, Stream*, void* tag)>;

  Call(CallEnvironment& environment, const Method& method)
      : environment_(environment), method_(method) {}
  virtual ~Call() = default;

  /// Keeps one call waiting for a client, until the server shuts down. `method` must last as long.
  static void serve(CallEnvironment& environment, const Method& method, const Ask& ask);

  /// Readiness or `ending_streams` has changed.
  virtual void on_server_change() {}
  /// Ends it if its client has kept it waiting for too long.
  void check_time(TimePoint now);

 protected:
  /// A client that has the right to has made the call.
  virtual void begin() = 0;

  /// gRPC is done with it.
  virtual void end() {}
  /// A few times a second.
  virtual void on_tick() {}

  /// `next` gets null at the end of the client's messages. It is not called after finish().
  void read(std::function<void(grpc::ByteBuffer*)> next);
  /// For a method that has one, which must come in time.
  void read_request(std::function<void(grpc::ByteBuffer&)> next);
  /// `next` is not called if the client has gone.
  void write(std::string message, std::function<void()> next);
  /// Likewise. Otherwise they go with the first message.
  void write_headers(std::function<void()> next);
  void finish_with(std::string message);
  void finish(const grpc::Status& status);
  void finish(const Error& error);
  bool finished() const { return finished_; }

  /// Finishes with `status` at that time, unless this is called again first.
  void expire_at(TimePoint time, grpc::Status status = {});
  /// Cancels the call then, if its client has still not taken all of it.
  void cut_off_at(TimePoint time) { cut_off_ = time; }
  /// Passes an answer from any thread to `next` on the loop, unless the call has ended by then.
  Respond on_loop(std::function<void(Answer)> next);
  /// An error if too much of earlier answers is still unsent to start on another.
  std::optional<Error> check_room() const;
  /// The name of the call's key. Fails if that does not allow the call, or no longer does.
  std::string check_key() const;
  std::string_view header(std::string_view name) const;

  CallEnvironment& environment_;
  const Method& method_;
  grpc::ServerContext context_;
  Caller caller_;

 private:
  void arrive();
  void count_sent(size_t bytes);
  /// A tag that keeps this call alive until its operation ends, then runs `handler`, if any.
  void* then(EventLoop::Handler handler = {});
  void start_sending() { sent_by_ = after(steady_now(), environment_.options.write_timeout); }

  Stream stream_{&context_};
  grpc::ByteBuffer incoming_;
  std::stop_source ended_;
  bool finished_ = false;
  size_t unsent_bytes_ = 0;
  TimePoint sent_by_ = kNoDeadline;
  TimePoint cut_off_ = kNoDeadline;
  TimePoint expiry_ = kNoDeadline;
  grpc::Status on_expiry_;
};

std::shared_ptr<Call> make_stream_call(CallEnvironment& environment, const Method& method);
std::shared_ptr<Call> make_camera_call(CallEnvironment& environment, const Method& method);
std::shared_ptr<Call> make_watch_call(CallEnvironment& environment, const Method& method);
std::shared_ptr<Call> make_reflection_call(CallEnvironment& environment, const Method& method);

}  // namespace boxcar
