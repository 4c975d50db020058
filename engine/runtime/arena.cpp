#include "engine/runtime/arena.h"

#include "engine/backends/backend.h"

namespace boxcar {

std::byte* Arena::reserve(const Backend& backend, size_t bytes) {
  if (bytes > buffer_.size()) {
    release();  // First, so that the old and the new never add up.
    buffer_ = backend.allocate(bytes);
  }
  return buffer_.data();
}

std::unique_ptr<Queue> Arena::open_queue(const Backend& backend, int threads) {
  return backend.open_queue(threads, kept_);
}

}  // namespace boxcar
