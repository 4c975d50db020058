#pragma once

#include <cstddef>

#include "engine/batching/clock.h"

namespace boxcar {

inline constexpr int kLargestBatch = 1024;
inline constexpr int kLongestQueue = 65536;

struct BatchingOptions {
  int max_batch_size = 4;
  /// The longest that a batch which could start lets the jobs behind it be prepared, so that they
  /// can join it or leave it their cores. With no such jobs it starts at once.
  Seconds max_batch_wait{0.02};
  /// A batch takes no more jobs than it is expected to finish in this time, but at least one.
  Seconds max_batch_time{15};
  /// Jobs that have been accepted and are not yet in a running batch.
  int max_queue = 256;
  /// The most batches that run at once; 0 chooses from the number of cores.
  int workers = 0;
};

/// What the scheduler has to lend.
struct Resources {
  int cores = 1;
  size_t memory = ~size_t{0};
  /// Batches run on a device. Each then has one thread, and all the cores are for preparing jobs.
  bool offloads = false;
};

/// The scheduler at one moment.
struct SchedulerGauges {
  int queued = 0;   ///< Accepted and not yet in a running batch.
  int running = 0;  ///< Jobs in running batches.
  int workers = 0;
  int cores = 0;
  int busy_cores = 0;
  size_t memory_reserved = 0;  ///< By jobs, and for the workers' workspaces.
  size_t memory_budget = 0;
};

}  // namespace boxcar
