#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/backends/cuda/runtime/gpu.h"

struct CUstream_st;

namespace boxcar::cuda {

/// What a kernel can find wrong with its data.
enum class Fault : int32_t { kNone, kIndex, kDivision, kBox };

/// A CUDA stream. Only wait() waits. For one thread at a time, whose GPU must be this one.
class Stream {
 public:
  explicit Stream(Gpu& gpu);
  Stream(const Stream&) = delete;
  ~Stream();

  Gpu& gpu() const { return gpu_; }
  CUstream_st* handle() const { return handle_; }
  /// Where a kernel reports a fault. It is in pinned memory, so reading it takes no copy.
  Fault* fault() const { return reinterpret_cast<Fault*>(fault_.data()); }

  /// Memory that is freed in the stream's order. It must not outlive the stream.
  Buffer allocate(size_t bytes);
  void copy_to_device(void* device, const void* host, size_t bytes);
  void copy_to_host(void* host, const void* device, size_t bytes);
  void fill(void* device, int byte, size_t bytes);

  /// For `call`, which enqueues the work of one of NVIDIA's libraries. Where that work must not
  /// overlap another stream's, it goes after all such work so far.
  void call_library(const std::function<void()>& call);

  /// Sleeps until the work is done. Fails if a kernel found a fault.
  void wait();
  /// For a caller that holds a lock: it frees nothing, and fails only if the GPU has.
  void check_gpu();

  /// A CUDA graph.
  struct Replay;
  /// Records what `enqueue` does, and does none of it. Null if it cannot be recorded.
  std::shared_ptr<const Replay> capture(const std::function<void()>& enqueue);
  /// Spoils a capture, if there is one. For what may allocate or wait, such as making a plan.
  void refuse_capture() const;
  /// What the work just enqueued needs for as long as a graph may replay it.
  void keep(std::shared_ptr<const void> needed);
  void launch(const Replay& replay);

 private:
  Gpu& gpu_;
  Buffer fault_;
  CUstream_st* handle_ = nullptr;
  CUevent_st* done_ = nullptr;
  Replay* capturing_ = nullptr;
  /// On a GPU without memory pools: what has been let go, and is kept until the next wait.
  std::vector<Buffer> freed_;
};

}  // namespace boxcar::cuda
