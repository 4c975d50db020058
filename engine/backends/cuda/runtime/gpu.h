#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "engine/tensor/buffer.h"

struct CUevent_st;

namespace boxcar::cuda {

/// Fails unless `status`, a cudaError_t, is success. Out of memory is kResourceExhausted.
void check(int status, const char* doing);

/// What has spoilt the process's CUDA context for good, or "".
std::string lasting_failure();

/// Gpu::code_capability of the calling thread's GPU. It is defined beside the kernels.
int capability_of_code();

/// One GPU, for the life of the process. Thread-safe.
class Gpu {
 public:
  /// These two fail if there is no driver, or no GPU to speak of.
  static int count();
  static Gpu& open(int index);

  /// Makes it the calling thread's.
  void use() const;
  bool try_to_use() const;

  /// Letting either go waits for the whole GPU, so they are for what lasts.
  Buffer allocate(size_t bytes);
  /// Host memory that the GPU can reach, and so copy without a wait.
  Buffer allocate_pinned(size_t bytes);
  /// Memory from allocate(), with these contents by the time that it returns.
  Buffer place(const void* contents, size_t bytes);

  /// Takes over something whose `release` waits for the whole GPU.
  template <class T, class Release>
  std::shared_ptr<T> own(T* thing, Release release) {
    return {thing, [this, release](T* held) {
              const std::lock_guard lock(capture_mutex);
              try_to_use();
              release(held);
            }};
  }

  size_t free_bytes() const;
  size_t allocated_bytes() const { return allocated_; }

  /// Counts a batch in or out.
  void add_batches(int count);
  double busy_seconds() const;

  const int index;
  std::string name;
  size_t total_bytes = 0;
  int capability = 0;  ///< 90 for sm_90.
  /// What our kernels were compiled for, which may be an older GPU with fewer instructions.
  int code_capability = 0;
  int multiprocessors = 0;
  size_t most_shared_bytes = 0;  ///< Of one block.
  bool has_pools = false;
  std::atomic<int64_t> graph_launches = 0;
  /// Layers for which a library had no fused kernel, or none for the tensor cores.
  std::atomic<int64_t> slow_plans = 0;

  /// Keeps the calls of NVIDIA's libraries on different streams from overlapping.
  struct Turns {
    std::mutex mutex;
    CUevent_st* last_call = nullptr;
  };
  /// Null unless such calls give wrong results on this GPU when they overlap.
  std::unique_ptr<Turns> turns;

  /// A wait for the whole GPU can spoil another thread's capture. Captures share this, and frees
  /// take it alone.
  std::shared_mutex capture_mutex;

 private:
  using Clock = std::chrono::steady_clock;

  explicit Gpu(int index);

  std::atomic<size_t> allocated_ = 0;
  mutable std::mutex busy_mutex_;
  int batches_ = 0;
  Clock::time_point last_change_;
  Clock::duration busy_{0};
};

}  // namespace boxcar::cuda
