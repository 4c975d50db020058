#pragma once

#include <cuda_runtime.h>

#include <mutex>
#include <set>

#include "tests/cuda/emulation/device_memory.h"

// What the emulated runtime's files share.

namespace boxcar::emulation {

struct State {
  std::recursive_mutex mutex;
  DeviceMemory memory;
  std::map<const std::byte*, size_t> pinned;
  std::set<cudaStream_t> streams;
  std::map<const void*, size_t> shared_bytes;
  bool sleeps_in_waits = false;
};

inline State& state() {
  static auto& only = *new State;
  return only;
}

inline std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(state().mutex); }

inline thread_local int chosen_device = -1;
inline thread_local bool capturing = false;

inline void expect_no_capture() {
  expect(!capturing, "a capturing thread waits, allocates or frees");
}
void expect_no_capture_anywhere();

}  // namespace boxcar::emulation
