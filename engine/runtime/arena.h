#pragma once

#include <memory>

#include "engine/tensor/buffer.h"

namespace boxcar {

class Backend;
class Queue;

/// One worker's memory for activations and scratch, shared by all the models and shapes that it
/// runs. It grows to the largest plan so far. Not thread-safe.
class Arena {
 public:
  /// At least `bytes` of the backend's memory. What it held before is lost.
  std::byte* reserve(const Backend& backend, size_t bytes);
  /// For one run. A device's queues are all on this worker's one stream.
  std::unique_ptr<Queue> open_queue(const Backend& backend, int threads);

  size_t bytes() const { return buffer_.size(); }
  void release() { buffer_ = {}; }

  /// What a run may hold outside the arena, in tensors whose shapes depend on data.
  size_t heap_limit = ~size_t{0};

 private:
  Buffer buffer_;
  std::shared_ptr<void> kept_;
};

}  // namespace boxcar
