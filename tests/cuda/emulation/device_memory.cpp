#include "tests/cuda/emulation/device_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/base/arithmetic.h"
#include "tests/cuda/emulation/threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace boxcar::emulation {
namespace {

constexpr size_t kAddressSpace = size_t{16} << 30U;
/// cudaMalloc's alignment, and the least between two allocations.
constexpr int64_t kGap = 256;

size_t footprint(size_t bytes) { return round_up(static_cast<int64_t>(bytes), kGap) + kGap; }

std::byte* as_bytes(const void* address) {
  return static_cast<std::byte*>(const_cast<void*>(address));
}

}  // namespace

DeviceMemory::DeviceMemory()
    : base_(as_bytes(mmap(nullptr, kAddressSpace, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  expect(base_ != MAP_FAILED, "there is no address space for its memory");
  ASAN_POISON_MEMORY_REGION(base_, kGap);
}

std::byte* DeviceMemory::allocate(size_t bytes) {
  std::byte* start = base_ + kGap;
  for (const auto& [next, allocation] : allocations_) {
    if (start + footprint(bytes) <= next) break;
    start = next + footprint(allocation.bytes);
  }
  expect(start + footprint(bytes) <= base_ + kAddressSpace, "its address space is used up");
  ASAN_POISON_MEMORY_REGION(start, footprint(bytes));
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  allocations_[start] = {bytes};
  has_fresh_ = true;
  return start;
}

size_t DeviceMemory::size_of(void* memory) const {
  const auto found = allocations_.find(as_bytes(memory));
  expect(found != allocations_.end(), "what is freed is not allocated");
  return found->second.bytes;
}

size_t DeviceMemory::free(void* memory) {
  const size_t bytes = size_of(memory);
  ASAN_POISON_MEMORY_REGION(memory, footprint(bytes));
  allocations_.erase(as_bytes(memory));
  return bytes;
}

bool DeviceMemory::holds(const void* start, size_t bytes) const {
  auto after = allocations_.upper_bound(as_bytes(start));
  if (after == allocations_.begin()) return false;
  --after;
  return as_bytes(start) + bytes <= after->first + after->second.bytes;
}

bool DeviceMemory::overlaps(const void* start) const {
  return as_bytes(start) >= base_ && as_bytes(start) < base_ + kAddressSpace;
}

void DeviceMemory::open() {
  if ((opened_ > 0 && !has_fresh_) || allocations_.empty()) return;
  const auto& [last, its] = *allocations_.rbegin();
  opened_ = std::max<size_t>(opened_, last + its.bytes - base_);
  expect(mprotect(base_, opened_, PROT_READ | PROT_WRITE) == 0, "mprotect failed");
  for (auto& [start, allocation] : allocations_) {
    if (std::exchange(allocation.fresh, false)) std::memset(start, 0xFF, allocation.bytes);
  }
  has_fresh_ = false;
}

void DeviceMemory::close() {
  expect(mprotect(base_, std::exchange(opened_, 0), PROT_NONE) == 0, "mprotect failed");
}

}  // namespace boxcar::emulation
