#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error_of.h"
#include "engine/batching/clock.h"

namespace boxcar {

/// A smaller number goes first.
inline constexpr int kHighestPriority = 1;
inline constexpr int kUsualPriority = 5;
inline constexpr int kLowestPriority = 9;

/// One model's own values for those of BatchingOptions.
struct ModelBatching {
  std::optional<int> max_batch_size;
  std::optional<Seconds> max_batch_wait;
  std::optional<Seconds> max_batch_time;
  /// Of this model's jobs. The whole queue has its limit too.
  std::optional<int> max_queue;
};

/// More of JobSpec's two kinds of memory.
struct MemoryNeeds {
  size_t bytes = 0;
  size_t workspace = 0;
};

/// All that the scheduler knows about a piece of work.
struct JobSpec {
  /// Jobs can share a batch if they have the same model and the same shape.
  std::string model;
  uint64_t shape = 0;
  /// Above 0. For a shape that has not run yet, time is taken to grow in step with this.
  double size = 1;

  /// Memory that the job holds from its arrival to its end.
  size_t bytes = 0;
  /// Memory that a worker needs to run it. A batch needs the sum, and its worker keeps that for
  /// the next batch unless the room is wanted.
  size_t workspace = 0;

  TimePoint deadline = kNoDeadline;
  /// Among its own model's jobs. Models share the cores equally whatever their jobs' priorities.
  int priority = kUsualPriority;
  ModelBatching batching;
  /// Versions of one model name the same owner, and so have one share between them.
  std::string owner;
  /// The server's own work, which takes no place in the queue and no other job's memory.
  bool is_chore = false;
  /// A later part of a request that has been accepted, and whose memory is reserved. It is neither
  /// refused for lack of room nor displaced, and a scheduler that is closed still takes it.
  bool is_sequel = false;
  /// How many like it will follow as its sequels. They count against its deadline.
  int64_t sequels = 0;
  /// If not, `bytes` and `workspace` are only the least that it needs, and Job::measure() tells the
  /// rest.
  bool is_measured = true;

  void add(const MemoryNeeds& more) {
    bytes += more.bytes;
    workspace += more.workspace;
  }
  const std::string& sharer() const { return owner.empty() ? model : owner; }
};

/// A job is prepared alone on one core, then runs in a batch, then finishes. The steps may be on
/// different threads, but never overlap.
class Job {
 public:
  virtual ~Job() = default;

  /// The first step of a job that is not measured yet. It waits for no core, so that a job which
  /// cannot fit hears so at once. If this throws, the job finishes with that error.
  virtual MemoryNeeds measure() { return {}; }
  /// If this throws, the job finishes with that error.
  virtual void prepare() = 0;
  /// The last call, made exactly once and with no lock held. No error means that it has run.
  virtual void finish(std::optional<Error> error) noexcept = 0;

  JobSpec spec;
};

using JobHandle = std::shared_ptr<Job>;

/// What a batch runs on. A worker is one thread for life, and runs one batch at a time.
struct Lease {
  int worker = 0;
  /// Its own for the batch, numbered from 0 and in order. It runs a thread on each.
  std::vector<int> cores;

  int threads() const { return static_cast<int>(cores.size()); }
};

}  // namespace boxcar
