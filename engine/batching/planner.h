#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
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
  JobHandle measure;               ///< One at a time, on no lent core.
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

  /// Queues the job, or fails with kTooLarge, kResourceExhausted or kDeadlineExceeded. If there is
  /// no room, it may take that of less urgent jobs, or of a model that has more than its share.
  void admit(const JobHandle& job, TimePoint now);
  /// Drops a job that is not in a batch yet; one that is being measured or prepared, once that has
  /// ended.
  void withdraw(const Job* job, const Error& reason);
  void withdraw_all(const Error& reason);
  /// Admits the job again with `more` memory, and drops it if that is refused.
  void measured(const Job* job, const std::optional<Error>& error, const MemoryNeeds& more);
  void prepared(const Job* job, const std::optional<Error>& error, Seconds time);
  /// `time` is how long the worker's batch took.
  void finished(int worker, Seconds time, bool succeeded = true);

  /// For a model that will have no more jobs.
  void forget(const std::string& model) { times_.forget(model); }
  /// The next plan frees every idle worker's workspace.
  void release_workspaces() { releasing_ = true; }
  void set_memory_budget(size_t bytes) { memory_.set_budget(bytes); }
  /// Counts memory as a job's, for something that is no job. Fails as admit() does without room.
  void reserve(const MemoryNeeds& needs);
  void unreserve(const MemoryNeeds& needs);

  Decisions plan(TimePoint now);

  const CoreShares& shares() const { return shares_; }
  int cores() const { return cores_; }
  SchedulerGauges gauges() const;

 private:
  /// Under lasting overload, a queue that is filled right up to the deadlines has every job end at
  /// its last moment, and any slow run then fails some. So times count this much more, and the
  /// shorter queue answers just as many.
  static constexpr double kOverloadMargin = 2;

  enum class Stage { kUnmeasured, kMeasuring, kWaiting, kPreparing, kReady };

  struct Entry {
    JobHandle job;
    uint64_t arrival = 0;
    Stage stage = Stage::kWaiting;
    bool trial = false;  ///< Runs although it is not expected to meet its deadline.
    Seconds least{0};    ///< With every core.
    Seconds work{0};     ///< On all its cores together, when they are shared.
    Seconds turn{0};     ///< What its model will have used of the cores when it starts.
    std::optional<Error> withdrawn;

    const JobSpec& spec() const { return job->spec; }
    /// Whether a thread is working on it, so that it cannot leave yet.
    bool is_in_hand() const { return stage == Stage::kMeasuring || stage == Stage::kPreparing; }
    bool may_be_displaced() const { return !is_in_hand() && !spec().is_chore && !spec().is_sequel; }
    TimePoint last_start() const;
  };
  using Queue = std::list<Entry>;
  using Members = std::vector<Queue::iterator>;

  struct Running {
    std::vector<JobHandle> jobs;  ///< Empty for an idle worker.
    Lease lease;
    TimePoint expected_end;
    Seconds charged{0};
  };

  // Admission.
  void estimate(Entry& entry) const;
  Seconds expected_latency(const JobSpec& spec, TimePoint now) const;
  Queue::iterator find(const Job* job);
  void displace(const Members& others);
  Queue::iterator drop(Queue::iterator entry, const Error& reason);
  Queue::iterator withdraw(Queue::iterator entry, const Error& reason);
  void drop_doomed(TimePoint now);

  // Fairness.
  Seconds used_by(const std::string& model) const;
  void put_in_order();
  std::vector<const Entry*> ahead_of(const JobSpec& spec) const;
  [[noreturn]] void refuse_for_memory() const;
  Members make_room(const JobSpec& spec);
  Members make_memory_room(const JobSpec& spec, Members leaving = {});
  Queue::iterator displaced_by(const JobSpec& spec, const std::set<const Entry*>& gone,
                               bool for_memory);

  // Dispatch.
  enum class Outcome { kAgain, kBlocked, kWaitingForCores };
  Outcome dispatch_first(TimePoint now, Decisions& plan);
  int choose_threads(const JobSpec& spec, int split, int worker, int cores, TimePoint now) const;
  Members choose_members(Queue::iterator head, int split, int threads, Stage least_stage,
                         TimePoint now);
  bool wait_for_members(const Members& members, int threads, TimePoint now, Decisions& plan);
  bool may_wait(const JobSpec& spec, TimePoint latest, TimePoint now, Decisions& plan);
  Lease lend(int worker, int threads) const;
  void start_batch(const Members& members, const Lease& lease, TimePoint now, Decisions& plan);
  void start_measuring(Decisions& plan);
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

  Queue queue_;                   ///< In the order that they should run.
  std::vector<Running> workers_;  ///< By worker.
  /// The time on all cores that each model has had since the scheduler was last idle.
  std::map<std::string, Seconds> used_;
  uint64_t arrivals_ = 0;
  int preparing_ = 0;
  bool measuring_ = false;
  bool releasing_ = false;
  TimePoint overloaded_until_;  ///< The latest deadline that has been refused for others' work.
  std::optional<TimePoint> filling_until_;  ///< The end of the next batch's wait, once it began.
  std::vector<DroppedJob> dropped_;
};

}  // namespace boxcar
