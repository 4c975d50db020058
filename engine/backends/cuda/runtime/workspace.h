#pragma once

#include <vector>

#include "engine/backends/cuda/runtime/gpu.h"

namespace boxcar::cuda {

/// The libraries' scratch memory on one stream. In float32, cuDNN's best kernels want about as much
/// as a layer's input and result together; in half precision, next to none.
class Workspace {
 public:
  explicit Workspace(Gpu& gpu) : gpu_(gpu) {}

  /// One kernel's share of the GPU.
  static size_t most_bytes(const Gpu& gpu);

  bool holds(size_t bytes) const { return !buffers_.empty() && bytes <= buffers_.back().size(); }
  /// False if that is more than most_bytes(), or than is free.
  bool grow_to(size_t bytes);
  std::byte* data() const { return buffers_.empty() ? nullptr : buffers_.back().data(); }

 private:
  Gpu& gpu_;
  /// Graphs hold the addresses of those that it has outgrown. Each is at least twice the last.
  std::vector<Buffer> buffers_;
};

}  // namespace boxcar::cuda
