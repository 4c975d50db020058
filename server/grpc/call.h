#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/grpc/event_loop.h"
#include "server/grpc/grpc_server.h"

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
  Pipeline& pipeline;
  Metrics& metrics;
  GrpcOptions options;
  /// Shared with the pipeline's callbacks, which can come after the server has gone.
  std::shared_ptr<EventLoop> loop;
  OpenCalls open_calls;
  bool ending_streams = false;  ///< For the loop's thread only.
};

/// One RPC. It lives until gRPC is done with it, and is used on the event loop's thread only.
class Call : public std::enable_shared_from_this<Call> {
 public:
  using Factory = std::function<std::shared_ptr<Call>()>;

  explicit Call(CallEnvironment& environment) : environment_(environment) {}
  virtual ~Call() = default;

  /// Keeps one call from `make` waiting for a client, until the server shuts down.
  static void serve(const Factory& make);

  /// Readiness or `ending_streams` has changed.
  virtual void on_server_change() {}

 protected:
  /// Asks gRPC for the next call of this kind.
  virtual void request(grpc::ServerCompletionQueue* queue, void* tag) = 0;
  /// A client has made the call.
  virtual void begin() = 0;

  /// A tag that keeps this call alive until its operation ends, then runs `handler`, if any.
  void* then(EventLoop::Handler handler = {});

  /// Submits a DetectRequest with this call's deadline and cancellation, and empties `message`.
  /// `done` runs later, on the loop, unless the call has ended by then.
  void detect(grpc::ByteBuffer& message, std::function<void(Reply)> done);

  CallEnvironment& environment_;
  grpc::ServerContext context_;

 private:
  TimePoint deadline() const;

  std::stop_source ended_;
};

}  // namespace boxcar
