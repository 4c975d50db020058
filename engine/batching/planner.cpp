// Which jobs are in the queue. planner_fairness.cpp orders them, and planner_dispatch.cpp decides
// when they leave it to run.

#include "engine/batching/planner.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace boxcar {
namespace {

int64_t milliseconds(Seconds time) { return std::llround(time.count() * 1000); }

}  // namespace

Planner::Planner(const BatchingOptions& options, const Resources& resources)
    : options_(options),
      cores_(std::max(resources.cores, 1)),
      offloads_(resources.offloads),
      shares_(offloads_ ? CoreShares::one_each(options.workers)
                        : CoreShares(cores_, options.workers)),
      memory_(resources.memory, shares_.workers()),
      workers_(shares_.workers()) {
  require(options.max_batch_size >= 1 && options.max_queue >= 1,
          "the largest batch and the queue must each hold at least one job");
}

TimePoint Planner::Entry::last_start() const { return after(spec().deadline, -least); }

void Planner::estimate(Entry& entry) const {
  const int threads = shares_.fewest_threads();
  entry.work = times_.estimate(entry.spec(), threads).usual * threads;
  entry.least =
      entry.trial ? Seconds(0) : times_.estimate(entry.spec(), shares_.most_threads()).least;
}

Seconds Planner::expected_latency(const JobSpec& spec, TimePoint now) const {
  const int running = running_batches();
  // An idle scheduler has nothing to lose by hoping for the best.
  if (queue_.empty() && running == 0) return times_.estimate(spec, shares_.most_threads()).least;

  const std::vector<const Entry*> earlier = ahead_of(spec);
  Seconds ahead{0};
  if (!earlier.empty() || free_cores() < shares_.fewest_threads() || running == shares_.workers()) {
    for (const Running& batch : workers_) {
      ahead += std::max<Seconds>(batch.expected_end - now, Seconds(0)) * batch.lease.threads();
    }
    for (const Entry* entry : earlier) ahead += entry->work;
  }
  // A batch that has every core is over before this job starts, so it is no rival for them.
  const int rivals = running == 1 && cores_outside_batches() == 0 ? 0 : running;
  const int threads = shares_.cores() / shares_.split_for(queue_.size() + rivals + 1);
  if (now < overloaded_until_) ahead *= kOverloadMargin;
  return ahead / shares_.cores() + times_.estimate(spec, threads).usual;
}

void Planner::admit(const JobHandle& job, TimePoint now) {
  const JobSpec& spec = job->spec;
  memory_.check_size(spec);
  if (spec.deadline <= now) fail(Code::kDeadlineExceeded, "the deadline has already passed");
  const Members displaced = make_room(spec);

  Entry entry{job, ++arrivals_, spec.is_measured ? Stage::kWaiting : Stage::kUnmeasured};
  if (spec.deadline != kNoDeadline) {
    const int threads = shares_.fewest_threads();
    const Seconds latency = expected_latency(spec, now) +
                            times_.estimate(spec, threads).least *
                                static_cast<double>(spec.sequels * threads) / shares_.cores();
    if (after(now, latency) > spec.deadline) {
      const bool idle = queue_.empty() && running_batches() == 0;
      entry.trial = idle && times_.due_for_trial(spec.model, now);
      if (!entry.trial) {
        if (!idle) overloaded_until_ = std::max(overloaded_until_, spec.deadline);
        fail(Code::kDeadlineExceeded, "the answer would take about ", milliseconds(latency),
             " ms, and the deadline is in ", milliseconds(spec.deadline - now),
             " ms; allow more time", idle ? "" : ", or retry later");
      }
    }
  }
  if (queue_.empty() && running_batches() == 0) used_.clear();
  const Seconds used = used_by(spec.sharer());
  used_[spec.sharer()] = used;
  displace(displaced);
  estimate(entry);
  memory_.add(spec);
  queue_.push_back(std::move(entry));
  put_in_order();
}

void Planner::reserve(const MemoryNeeds& needs) {
  const JobSpec spec{.bytes = needs.bytes, .workspace = needs.workspace};
  memory_.check_size(spec);
  if (!memory_.has_room(spec)) refuse_for_memory();
  memory_.add(spec);
}

void Planner::unreserve(const MemoryNeeds& needs) {
  memory_.remove({.bytes = needs.bytes, .workspace = needs.workspace});
}

void Planner::measured(const Job* job, const std::optional<Error>& error, const MemoryNeeds& more) {
  const auto entry = find(job);
  measuring_ = false;
  if (const auto& reason = entry->withdrawn ? entry->withdrawn : error) {
    drop(entry, *reason);
    return;
  }
  // It asks for all its memory as an arrival would, and keeps its turn.
  Queue apart;
  apart.splice(apart.end(), queue_, entry);
  JobSpec& spec = entry->job->spec;
  memory_.remove(spec);
  spec.add(more);
  spec.is_measured = true;
  const std::optional<Error> refusal = error_of([&] {
    memory_.check_size(spec);
    displace(make_memory_room(spec));
  });
  if (refusal) {
    dropped_.push_back({std::move(entry->job), *refusal});
  } else {
    memory_.add(spec);
    entry->stage = Stage::kWaiting;
    queue_.splice(queue_.end(), apart);
  }
  put_in_order();
}

Planner::Queue::iterator Planner::find(const Job* job) {
  return std::find_if(queue_.begin(), queue_.end(),
                      [&](const Entry& queued) { return queued.job.get() == job; });
}

void Planner::displace(const Members& others) {
  for (const auto& other : others) {
    drop(other, Error(Code::kResourceExhausted,
                      "the queue is full, and a more urgent request or another model's took this "
                      "one's place; retry later"));
  }
}

Planner::Queue::iterator Planner::drop(Queue::iterator entry, const Error& reason) {
  memory_.remove(entry->spec());
  dropped_.push_back({std::move(entry->job), reason});
  return queue_.erase(entry);
}

Planner::Queue::iterator Planner::withdraw(Queue::iterator entry, const Error& reason) {
  if (!entry->is_in_hand()) return drop(entry, reason);
  entry->withdrawn = reason;
  return std::next(entry);
}

void Planner::withdraw(const Job* job, const Error& reason) {
  const auto entry = find(job);
  if (entry != queue_.end()) withdraw(entry, reason);
}

void Planner::withdraw_all(const Error& reason) {
  for (auto entry = queue_.begin(); entry != queue_.end();) entry = withdraw(entry, reason);
}

void Planner::drop_doomed(TimePoint now) {
  for (auto entry = queue_.begin(); entry != queue_.end();) {
    if (entry->is_in_hand() || now <= entry->last_start()) {
      ++entry;
    } else {
      entry = drop(entry, Error(Code::kDeadlineExceeded,
                                "the request waited until it could no longer meet its deadline; "
                                "allow more time, or retry later"));
    }
  }
}

void Planner::prepared(const Job* job, const std::optional<Error>& error, Seconds time) {
  const auto entry = find(job);
  --preparing_;
  // With a device, it is the device that models compete for, and only a failure is all decoding.
  if (!offloads_ || error) used_[job->spec.sharer()] += time;
  entry->stage = Stage::kReady;
  if (const auto& reason = entry->withdrawn ? entry->withdrawn : error) drop(entry, *reason);
  put_in_order();
}

void Planner::finished(int worker, Seconds time, bool succeeded) {
  const Running batch = std::exchange(workers_[worker], {});
  memory_.end_batch(worker);
  for (const JobHandle& job : batch.jobs) memory_.remove(job->spec);
  const JobSpec& spec = batch.jobs.front()->spec;
  used_[spec.sharer()] += time * batch.lease.threads() - batch.charged;
  if (succeeded)
    times_.record(spec, static_cast<int>(batch.jobs.size()), batch.lease.threads(), time);
  for (Entry& entry : queue_) estimate(entry);
  put_in_order();
}

int Planner::running_batches() const {
  return static_cast<int>(std::count_if(workers_.begin(), workers_.end(),
                                        [](const Running& batch) { return !batch.jobs.empty(); }));
}

int Planner::cores_outside_batches() const {
  int cores = shares_.cores();
  for (const Running& batch : workers_) cores -= batch.lease.threads();
  return cores;
}

SchedulerGauges Planner::gauges() const {
  int running = 0;
  for (const Running& batch : workers_) running += static_cast<int>(batch.jobs.size());
  return {.queued = static_cast<int>(queue_.size()),
          .running = running,
          .workers = shares_.workers(),
          .cores = cores_,
          .busy_cores = cores_ - spare_cores(),
          .memory_reserved = memory_.reserved(),
          .memory_budget = memory_.budget()};
}

}  // namespace boxcar
