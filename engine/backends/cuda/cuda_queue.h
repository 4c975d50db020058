#pragma once

#include "engine/backends/cuda/runtime/libraries.h"
#include "engine/backends/queue.h"
#include "engine/base/lru_cache.h"

namespace boxcar::cuda {

/// What a worker keeps from one run to the next.
struct Lane {
  /// Photos come in about 35 padded shapes, and batches in a few sizes.
  static constexpr size_t kMostReplays = 128;

  explicit Lane(Gpu& gpu) : stream(gpu), zero(gpu.place(std::array<int64_t, 1>().data(), 8)) {}

  ~Lane() { stream.gpu().try_to_use(); }

  struct Recurrence {
    bool ran = false;
    bool tried_capture = false;
    std::shared_ptr<const Stream::Replay> replay;
  };

  Stream stream;
  Buffer zero;
  Buffer staging;  ///< Pinned.
  LibraryState libraries{stream};
  LruCache<Queue::Routine, std::shared_ptr<Recurrence>> routines{kMostReplays};
};

/// One run's work on a lane.
class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(std::shared_ptr<Lane> lane);
  ~CudaQueue() override;

  static CudaQueue& of(const Operands& io) { return static_cast<CudaQueue&>(*io.queue); }

  Stream& stream() const { return lane_->stream; }
  void* zero() const { return lane_->zero.data(); }
  LibraryState& libraries() const { return lane_->libraries; }

  /// Copies between tensors of any layouts and precisions. Where `to` is larger, the rest is zero.
  void convert(const TensorView& from, const TensorView& to) const;

  Buffer allocate(size_t bytes) override { return stream().allocate(bytes); }
  Buffer place(const Tensor& tensor) override;
  void upload(const TensorView& target,
              const std::function<void(const TensorView&)>& write) override;
  void run(const Step& step, Operands& io) override;
  /// A routine's first run finds its kernels, the second is captured as a CUDA graph, and the rest
  /// replay that.
  void run(Routine routine, const std::function<void()>& enqueue) override;
  std::vector<Tensor> download_all(std::span<const TensorView> sources) override;
  void finish() override;

 private:
  /// Pinned memory that is the caller's until the next wait, or null for more than is worth
  /// pinning.
  std::byte* stage(size_t bytes);

  std::shared_ptr<Lane> lane_;
  size_t staged_ = 0;
};

}  // namespace boxcar::cuda
