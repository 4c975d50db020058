#include "preprocessing/device/pixel_memory.h"

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace boxcar {
namespace {

/// Two frames of 1920x1080 fit.
constexpr size_t kLargestKept = kMostSparePixelBytes / 2;
/// With many sizes, older ones would only lie idle.
constexpr size_t kMostSpares = 4;

/// A buffer travels in a list of its own, so that giving it back allocates nothing.
using Buffers = std::list<Buffer>;

class Spares {
 public:
  /// Empty if none fits.
  Buffers take(size_t bytes) {
    Buffers taken;
    const std::lock_guard lock(mutex_);
    const auto spare = std::ranges::find_if(kept_, [&](const Buffer& buffer) {
      return buffer.size() >= bytes && buffer.size() - bytes <= bytes / 4;
    });
    if (spare == kept_.end()) return taken;
    bytes_ -= spare->size();
    taken.splice(taken.end(), kept_, spare);
    return taken;
  }

  void give_back(Buffers& one) {
    Buffers oldest;  // They are unmapped after the lock is released.
    const std::lock_guard lock(mutex_);
    bytes_ += one.front().size();
    kept_.splice(kept_.begin(), one);
    while (bytes_ > kMostSparePixelBytes || kept_.size() > kMostSpares) {
      bytes_ -= kept_.back().size();
      oldest.splice(oldest.end(), kept_, std::prev(kept_.end()));
    }
  }

  size_t bytes() const {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  mutable std::mutex mutex_;
  Buffers kept_;  ///< The latest first.
  size_t bytes_ = 0;
};

/// It is never destroyed, since an image may outlive any static object.
Spares& spares() {
  static auto* const all = new Spares;
  return *all;
}

}  // namespace

Buffer allocate_pixels(size_t bytes) {
  // The heap is as quick for those that are not mapped.
  if (bytes < kLeastMappedBytes || bytes > kLargestKept) return Buffer::allocate(bytes);
  Buffers one = spares().take(bytes);
  if (one.empty()) one.push_back(Buffer::allocate(bytes));
  void* const memory = one.front().data();
  return {{memory, [one = std::move(one)](void*) mutable { spares().give_back(one); }}, bytes};
}

size_t spare_pixel_bytes() { return spares().bytes(); }

}  // namespace boxcar
