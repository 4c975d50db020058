#include "engine/backends/cuda/runtime/workspace.h"

#include <algorithm>
#include <bit>

#include "engine/base/error.h"

namespace boxcar::cuda {

size_t Workspace::most_bytes(const Gpu& gpu) {
  return std::bit_floor(std::min(size_t{2} << 30U, gpu.total_bytes / 16));
}

bool Workspace::grow_to(size_t bytes) {
  if (holds(bytes)) return true;
  const size_t size = std::bit_ceil(std::max(bytes, size_t{1} << 20U));
  if (bytes > most_bytes(gpu_)) return false;
  try {
    buffers_.push_back(gpu_.allocate(size));
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted || bytes == 0) throw;
    return false;
  }
}

}  // namespace boxcar::cuda
