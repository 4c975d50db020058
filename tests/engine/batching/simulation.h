#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "engine/batching/planner.h"

namespace boxcar {

/// Carries out a Planner's plans in simulated time, and checks at each step that it lends no more
/// than it has. Times are in seconds from the start.
class Simulation {
 public:
  struct Record final : Job {
    void prepare() override {}
    void finish(std::optional<Error>) noexcept override {}

    bool answered_in_time() const { return ended && !error && at(*ended) <= spec.deadline; }

    double core_seconds = 1;
    double prepare_seconds = 0.001;
    MemoryNeeds more;  ///< What measuring finds, in as long as preparing takes.
    bool damaged = false;
    std::function<void()> then;

    bool refused = false;
    bool prepared = false;
    std::optional<double> started;
    std::optional<double> ended;
    std::optional<Code> error;
    int batch_size = 0;
    Lease lease;
  };
  using Handle = std::shared_ptr<Record>;

  explicit Simulation(const BatchingOptions& options = {}, const Resources& resources = {2})
      : planner(options, resources), resources_(resources), held_(planner.shares().workers()) {}

  static TimePoint at(double seconds) { return after(TimePoint(), Seconds(seconds)); }
  double now() const { return Seconds(now_ - TimePoint()).count(); }

  static Handle job(JobSpec spec = {}, double core_seconds = 1) {
    auto record = std::make_shared<Record>();
    record->spec = std::move(spec);
    record->core_seconds = core_seconds;
    return record;
  }

  Handle submit(Handle record) {
    if (const auto error = error_of([&] { planner.admit(record, now_); })) {
      record->refused = true;
      end(*record, error->code());
    }
    carry_out();
    return record;
  }
  Handle submit(JobSpec spec = {}, double core_seconds = 1) {
    return submit(job(std::move(spec), core_seconds));
  }

  void cancel(const Handle& record) {
    planner.withdraw(record.get(), Error(Code::kCancelled, "cancelled"));
    carry_out();
  }

  /// Moves time on by `seconds`, or until nothing is left to happen.
  void run(std::optional<double> seconds = std::nullopt) {
    const TimePoint until = seconds ? after(now_, Seconds(*seconds)) : kNoDeadline;
    while (true) {
      const TimePoint event = events_.empty() ? kNoDeadline : events_.begin()->first;
      if (std::min(event, review_) == kNoDeadline || std::min(event, review_) > until) break;
      now_ = std::min(event, review_);
      if (event == now_) events_.extract(events_.begin()).mapped()();
      carry_out();
    }
    if (seconds) now_ = until;
  }

  /// Runs one job to its end, so that the planner knows what such jobs take.
  void teach(JobSpec spec = {}, double core_seconds = 1) {
    submit(std::move(spec), core_seconds);
    run();
  }

  Planner planner;
  std::vector<std::vector<Handle>> batches;
  int releases = 0;

 private:
  void end(Record& record, std::optional<Code> error) const {
    EXPECT_FALSE(record.ended) << "a job ended twice";
    record.ended = now();
    record.error = error;
  }

  void carry_out() {
    const Decisions plan = planner.plan(now_);
    ASSERT_GT(plan.review, now_);
    review_ = plan.review;
    for (const int worker : plan.release) held_[worker] = 0;
    releases += static_cast<int>(plan.release.size());
    for (const auto& dropped : plan.drop) {
      end(static_cast<Record&>(*dropped.job), dropped.reason.code());
    }
    if (plan.measure) start_measuring(std::static_pointer_cast<Record>(plan.measure));
    for (const JobHandle& job : plan.prepare)
      start_preparing(std::static_pointer_cast<Record>(job));
    for (const Batch& batch : plan.run) start(batch);

    EXPECT_LE(busy_cores_, resources_.cores);
    EXPECT_EQ(planner.gauges().busy_cores, busy_cores_);
    size_t held = 0;
    for (const size_t bytes : held_) held += bytes;
    EXPECT_LE(held, planner.gauges().memory_reserved);
    EXPECT_LE(planner.gauges().memory_reserved, resources_.memory);
  }

  void start_measuring(const Handle& record) {
    EXPECT_FALSE(std::exchange(measuring_, true));
    events_.emplace(after(now_, Seconds(record->prepare_seconds)), [this, record] {
      measuring_ = false;
      EXPECT_FALSE(record->ended);
      planner.measured(record.get(), std::nullopt, record->more);
    });
  }

  void start_preparing(const Handle& record) {
    EXPECT_TRUE(record->spec.is_measured);
    ++busy_cores_;
    events_.emplace(after(now_, Seconds(record->prepare_seconds)), [this, record] {
      --busy_cores_;
      record->prepared = true;
      const Error damaged(Code::kInvalidArgument, "damaged");
      planner.prepared(record.get(), record->damaged ? std::optional(damaged) : std::nullopt,
                       Seconds(record->prepare_seconds));
    });
  }

  void start(const Batch& batch) {
    std::vector<Handle> records;
    Seconds time{0};
    size_t workspace = 0;
    for (const JobHandle& job : batch.jobs) {
      const Handle& record = records.emplace_back(std::static_pointer_cast<Record>(job));
      EXPECT_TRUE(record->prepared);
      EXPECT_EQ(job->spec.shape, batch.jobs[0]->spec.shape);
      EXPECT_EQ(job->spec.model, batch.jobs[0]->spec.model);
      record->started = now();
      record->lease = batch.lease;
      record->batch_size = static_cast<int>(batch.jobs.size());
      time += Seconds(record->core_seconds / batch.lease.threads());
      workspace += job->spec.workspace;
    }
    batches.push_back(records);
    held_[batch.lease.worker] = std::max(held_[batch.lease.worker], workspace);
    const int cores = resources_.offloads ? 0 : batch.lease.threads();
    busy_cores_ += cores;
    for (const int core : batch.lease.cores) {
      EXPECT_TRUE(core < planner.shares().cores() && lent_.insert(core).second) << "core " << core;
    }
    events_.emplace(after(now_, time), [this, records, time, cores, lease = batch.lease] {
      busy_cores_ -= cores;
      for (const int core : lease.cores) lent_.erase(core);
      planner.finished(lease.worker, time);
      carry_out();
      for (const Handle& record : records) {
        end(*record, std::nullopt);
        if (record->then) record->then();
      }
    });
  }

  Resources resources_;
  std::vector<size_t> held_;
  int busy_cores_ = 0;
  bool measuring_ = false;
  std::set<int> lent_;
  TimePoint now_;
  TimePoint review_ = kNoDeadline;
  std::multimap<TimePoint, std::function<void()>> events_;
};

inline std::vector<Simulation::Handle> burst(Simulation& sim, int count, const JobSpec& spec = {},
                                             double work = 1) {
  std::vector<Simulation::Handle> jobs(count);
  for (Simulation::Handle& job : jobs) job = sim.submit(spec, work);
  return jobs;
}

/// Starts a job that has every core for `seconds`, of a model that teaches nothing about others.
inline void occupy(Simulation& sim, double seconds = 1) {
  sim.submit({.model = "other"}, seconds * sim.planner.shares().cores());
  sim.run(0.002);
}

}  // namespace boxcar
