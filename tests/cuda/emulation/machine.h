#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace boxcar::emulation {

/// The emulated GPU's properties, which a test may change, and what it has been asked to do.
struct Machine {
  int code_capability() const { return built_for < capability ? built_for : capability; }

  /// BOXCAR_EMULATED_GPUS; -1 stands for no driver.
  int gpus = 1;
  /// BOXCAR_EMULATED_SM.
  int capability = 90;
  /// BOXCAR_EMULATED_BUILT_FOR: the newest GPU that the kernels count as compiled for.
  int built_for = 120;
  /// BOXCAR_EMULATED_MIB.
  size_t memory = size_t{4} << 30U;
  /// BOXCAR_EMULATED_FAULT: a path. While it exists, each wait reports an illegal address.
  const char* fault = nullptr;
  /// BOXCAR_EMULATED_POOLS: whether it has memory pools.
  bool has_pools = true;
  /// BOXCAR_EMULATED_CUBLAS.
  size_t cublas_version = 130000;
  /// BOXCAR_EMULATED_MULTIPROCESSORS. They are few, so that small layers count as large ones.
  int multiprocessors = 2;
  /// BOXCAR_EMULATED_SLOW_PLAN: a path. While it exists, making a library's plan waits.
  const char* slow_plan = nullptr;
  /// Whether the libraries have kernels with an epilogue.
  bool fuses = true;
  bool captures = true;

  /// Of kernels, the libraries' calls and fills, whether or not from a graph.
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> waits = 0;
  /// Those in which the host's thread would not sleep.
  std::atomic<int64_t> spinning_waits = 0;
  std::atomic<int64_t> library_plans = 0;
  /// Calls of the libraries that began while another was running.
  std::atomic<int64_t> overlapping_calls = 0;
  std::atomic<int64_t> uploaded_bytes = 0;
  std::atomic<int64_t> downloaded_bytes = 0;
  std::atomic<int64_t> unpinned_copies = 0;
  std::atomic<int64_t> fused_calls = 0;
  std::atomic<int64_t> live_graphs = 0;
  std::atomic<size_t> used_bytes = 0;
};

Machine& machine();

/// Whether those bytes all lie in one allocation of device memory. Only for the device's own work.
bool is_device_memory(const void* start, size_t bytes);

}  // namespace boxcar::emulation
