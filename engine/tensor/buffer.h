#pragma once

#include <cstddef>
#include <memory>

namespace boxcar {

/// Every buffer, and every slot of an arena, starts on a cache line.
inline constexpr size_t kAlignment = 64;

/// A buffer of this size or more is mapped directly, so that freeing it always returns it to the
/// system. None is under AddressSanitizer, which guards only the heap.
#ifdef __SANITIZE_ADDRESS__
inline constexpr size_t kLeastMappedBytes = ~size_t{0};
#else
inline constexpr size_t kLeastMappedBytes = size_t{256} << 10U;
#endif

/// Memory that its copies share. Only the backend that allocated it knows whether the host may
/// read it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<void> memory, size_t size) : memory_(std::move(memory)), size_(size) {}

  /// Uninitialised host memory. Fails with kResourceExhausted if there is none.
  static Buffer allocate(size_t bytes);

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  size_t size() const { return size_; }
  bool is_only_copy() const { return memory_.use_count() == 1; }

 private:
  std::shared_ptr<void> memory_;
  size_t size_ = 0;
};

}  // namespace boxcar
