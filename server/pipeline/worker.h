#pragma once

#include <span>
#include <vector>

#include "engine/batching/job.h"
#include "engine/runtime/arena.h"

namespace boxcar {

/// The CPU that each of the scheduler's `cores` stands for. Empty unless they are all that this
/// thread may run on: the rest of a machine has other tenants, whom only the kernel can see.
std::vector<int> cpus_to_lend(int cores);

/// What a worker keeps from one batch to the next. For the worker's own thread.
class Worker {
 public:
  /// Confines this thread and its team to the lease's part of `cpus`, if there are any, so that a
  /// batch stays with its caches.
  void move_to(const Lease& lease, std::span<const int> cpus);

  Arena arena;

 private:
  std::vector<int> cores_;
};

}  // namespace boxcar
