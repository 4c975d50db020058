#pragma once

#include <cstddef>
#include <map>

namespace boxcar::emulation {

/// Memory that faults when it is touched, except while it is open. Under AddressSanitizer, so does
/// all of it that is not allocated. Not thread-safe.
class DeviceMemory {
 public:
  DeviceMemory();

  std::byte* allocate(size_t bytes);
  /// Returns its size.
  size_t free(void* memory);
  size_t size_of(void* memory) const;
  bool holds(const void* start, size_t bytes) const;
  bool overlaps(const void* start) const;

  /// Opening fills what has been allocated since with NaNs.
  void open();
  void close();

 private:
  struct Allocation {
    size_t bytes;
    bool fresh = true;
  };

  std::byte* base_;
  size_t opened_ = 0;
  bool has_fresh_ = false;
  std::map<std::byte*, Allocation> allocations_;
};

}  // namespace boxcar::emulation
