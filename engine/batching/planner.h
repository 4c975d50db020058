#pragma once

#include <list>
#include <optional>
#include <vector>

#include "engine/batching/core_shares.h"
#include "engine/batching/job.h"
#include "engine/batching/memory_ledger.h"
#include "engine/batching/run_times.h"
#include "engine/batching/scheduler_options.h"

namespace boxcar {

struct Batch {
  Lease lease;
  std::vector<JobHandle> jobs;
};

struct DroppedJob {
  JobHandle job;
  Error reason;
};

/// What to do now. The planner counts all of it as begun.
struct Decisions {
  std::vector<int> release;        ///< Idle workers that must free their workspaces, first of all.
  std::vector<JobHandle> prepare;  ///< Each on one core.
  std::vector<Batch> run;
  std::vector<DroppedJob> drop;
  TimePoint review = kNoDeadline;  ///< When to ask again if nothing has happened by then.
};

/// Every decision of the scheduler, with no threads and no clock. Tell it what happened, then ask
/// for a plan. Not thread-safe.
class Planner {
 public:
  Planner(const BatchingOptions& options, const Resources& resources);

  /// Queues the job, or fails with kTooLarge, kResourceExhausted or kDeadlineExceeded.
  void admit(const JobHandle& job, TimePoint now);
  /// Drops a job that is not in a batch yet; one that is being prepared, once that has ended.
  void withdraw(const Job* job, const Error& reason);
  void withdraw_all(const Error& reason);
  void prepared(const Job* job, const std::optional<Error>& error);
  /// `time` is how long the worker's batch took, unless it failed.
  void finished(int worker, std::optional<Seconds> time);

  Decisions plan(TimePoint now);

  const CoreShares& shares() const { return shares_; }
  int cores() const { return cores_; }
  SchedulerGauges gauges() const;

 private:
  enum class Stage { kWaiting, kPreparing, kReady };

  struct Entry {
    JobHandle job;
    Stage stage = Stage::kWaiting;
    bool trial = false;  ///< Runs although it is not expected to meet its deadline.
    Seconds least{0};    ///< With every core.
    Seconds work{0};     ///< On all its cores together, when they are shared.
    std::optional<Error> withdrawn;

    const JobSpec& spec() const { return job->spec; }
    TimePoint last_start() const;
  };
  using Queue = std::list<Entry>;
  using Members = std::vector<Queue::iterator>;

  struct Running {
    std::vector<JobHandle> jobs;  ///< Empty for an idle worker.
    Lease lease;
    TimePoint expected_end;
  };

  // Admission.
  void estimate(Entry& entry) const;
  Seconds expected_latency(const JobSpec& spec, TimePoint now) const;
  Queue::iterator drop(Queue::iterator entry, const Error& reason);
  Queue::iterator withdraw(Queue::iterator entry, const Error& reason);
  void drop_doomed(TimePoint now);

  // Dispatch.
  enum class Outcome { kAgain, kBlocked, kWaitingForCores };
  Outcome dispatch_oldest(TimePoint now, Decisions& plan);
  int choose_threads(const JobSpec& spec, int split, int worker, int cores, TimePoint now) const;
  Members choose_members(Queue::iterator head, int split, int threads, Stage least_stage,
                         TimePoint now);
  bool wait_for_members(const Members& members, int threads, TimePoint now, Decisions& plan);
  bool may_wait(TimePoint latest, TimePoint now, Decisions& plan);
  Lease lend(int worker, int threads) const;
  void start_batch(const Members& members, const Lease& lease, TimePoint now, Decisions& plan);
  void start_preparing(Entry& entry, Decisions& plan);
  void prepare_ahead(Decisions& plan);

  int running_batches() const;
  int cores_outside_batches() const;
  /// For batches, and for preparing jobs. They differ only with a device.
  int free_cores() const { return cores_outside_batches() - (offloads_ ? 0 : preparing_); }
  int spare_cores() const { return offloads_ ? cores_ - preparing_ : free_cores(); }

  BatchingOptions options_;
  int cores_;
  bool offloads_;
  CoreShares shares_;
  MemoryLedger memory_;
  RunTimes times_;

  Queue queue_;                   ///< Oldest first.
  std::vector<Running> workers_;  ///< By worker.
  int preparing_ = 0;
  std::optional<TimePoint> filling_until_;  ///< The end of the next batch's wait, once it began.
  std::vector<DroppedJob> dropped_;
};

}  // namespace boxcar
