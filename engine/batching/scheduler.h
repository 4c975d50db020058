#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/batching/planner.h"

namespace boxcar {

/// Lends a fixed number of cores and a budget of memory to jobs: first to prepare each, then to run
/// them in batches. The Planner decides; this carries its plans out on threads. Thread-safe.
class Scheduler {
 public:
  struct Hooks {
    /// Runs jobs that share a model and a shape. If it throws, each of them is run again alone, so
    /// that only the one at fault fails.
    std::function<void(std::span<const JobHandle>, const Lease&)> run;
    /// Frees an idle worker's workspace. It may be empty, and must not call the scheduler.
    std::function<void(int worker)> release;
  };

  Scheduler(const BatchingOptions& options, const Resources& resources, Hooks hooks,
            Clock clock = steady_now);
  ~Scheduler();  ///< Calls stop().

  /// Queues a job without waiting. If it is refused this throws, and the job is never called;
  /// otherwise it is finished exactly once, on one of the scheduler's threads. A stop request drops
  /// it with kCancelled, unless its batch has started.
  void submit(const JobHandle& job, const std::stop_token& cancelled = {});

  /// Holds memory of the budget until the result is dropped, which must be before this is. Fails as
  /// submit() does if there is no room.
  std::shared_ptr<void> reserve(const MemoryNeeds& needs);

  /// From now on submit() fails with kUnavailable, for all but sequels.
  void close();
  /// Waits until no job is left, or until `until` in real time. Returns whether none is.
  bool wait_until_idle(TimePoint until = kNoDeadline);
  /// Closes, drops what is queued with kUnavailable, and waits for the rest.
  void stop();

  /// For a model that will have no more jobs.
  void forget(const std::string& model);
  /// Frees the workspaces of the workers that are idle now.
  void release_workspaces();
  void set_memory_budget(size_t bytes);

  /// Reads the clock again. Only a clock that jumps needs this.
  void poll();

  const CoreShares& shares() const { return planner_.shares(); }
  SchedulerGauges gauges() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Canceller = std::stop_callback<std::function<void()>>;

  struct Worker {
    std::condition_variable wake;
    std::optional<Batch> next;
  };

  void replan();
  void run_batches(Worker& worker);
  std::vector<std::optional<Error>> run_batch(const Batch& batch, bool& succeeded);
  void measure_jobs();
  void prepare_jobs();
  void keep_time();
  void finish(Lock& lock, JobHandle job, std::optional<Error> error);
  void end_threads();

  const Hooks hooks_;
  const Clock clock_;

  mutable std::mutex mutex_;
  Planner planner_;
  std::vector<Worker> workers_;
  Job* to_measure_ = nullptr;
  std::deque<JobHandle> to_prepare_;
  std::deque<DroppedJob> to_drop_;
  std::map<const Job*, std::unique_ptr<Canceller>> cancellers_;
  TimePoint review_ = kNoDeadline;
  int unfinished_ = 0;
  bool closed_ = false;
  bool stopped_ = false;
  bool ending_ = false;
  std::condition_variable wake_measurer_;
  std::condition_variable wake_preparer_;
  std::condition_variable wake_timekeeper_;
  std::condition_variable idle_;

  std::vector<std::thread> threads_;
};

}  // namespace boxcar
