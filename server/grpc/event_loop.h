#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

namespace boxcar {

/// A completion queue and the one thread that serves it, so that calls need no locks. gRPC's
/// callback API would do without this, but its threads sleep for 100 ms after an idle second, and a
/// request that arrives then has to wait for them.
class EventLoop {
 public:
  using Handler = std::function<void(bool ok)>;

  /// `tick` runs on the loop a few times a second.
  EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, std::function<void()> tick);
  ~EventLoop();

  grpc::ServerCompletionQueue* queue() const { return queue_.get(); }

  /// A tag for one gRPC operation. The loop calls `handler` when the operation ends, then frees it.
  static void* tag(Handler handler);
  /// Frees a tag that gRPC will never give back.
  static void discard(void* tag);

  /// Runs `work` on the loop, or drops it if the loop has stopped. Thread-safe.
  void post(std::function<void()> work);

  /// Joins the thread. The server must have shut down.
  void stop();

 private:
  void run();
  void run_posted(bool alarm_rang);

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::function<void()> tick_;
  std::mutex mutex_;
  std::deque<std::function<void()>> posted_;
  grpc::Alarm alarm_;
  bool ringing_ = false;
  std::thread::id loop_thread_;
  bool stopped_ = false;  ///< Written on the loop, under the mutex.
  std::thread thread_;
};

}  // namespace boxcar
