#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace boxcar {

/// Does, in order, what would hold up a network thread or a worker. Thread-safe. Work that is left
/// when it is destroyed is dropped.
class SideThread {
 public:
  explicit SideThread(const char* name);

  /// `work` must not throw.
  void post(std::function<void()> work);
  size_t waiting() const;

 private:
  void run(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> queue_;
  std::jthread thread_;
};

}  // namespace boxcar
