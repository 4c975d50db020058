#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>

namespace boxcar {

/// Has threads wait until their bytes fit beside the others'. A thread that would be alone always
/// passes. Thread-safe.
class MemoryGate {
 public:
  /// `room` is asked again whenever a thread leaves.
  explicit MemoryGate(std::function<size_t()> room) : room_(std::move(room)) {}

  /// Waits for room, and holds it for as long as it lives.
  class Pass {
   public:
    Pass(MemoryGate& gate, size_t bytes) : gate_(gate), bytes_(bytes) {
      std::unique_lock lock(gate.mutex_);
      gate.left_.wait(lock, [&] { return gate.held_ == 0 || gate.held_ + bytes <= gate.room_(); });
      gate.held_ += bytes;
    }
    ~Pass() {
      const std::lock_guard lock(gate_.mutex_);
      gate_.held_ -= bytes_;
      gate_.left_.notify_all();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    MemoryGate& gate_;
    size_t bytes_;
  };

 private:
  std::function<size_t()> room_;
  std::mutex mutex_;
  std::condition_variable left_;
  size_t held_ = 0;
};

}  // namespace boxcar
