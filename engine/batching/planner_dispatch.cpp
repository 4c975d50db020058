// When queued jobs are prepared and run, with whom, and on how many cores.

#include <algorithm>
#include <utility>

#include "engine/base/arithmetic.h"
#include "engine/batching/planner.h"

namespace boxcar {
namespace {

// A batch that overruns fails all of its jobs, so it grows only while there is time to spare.
constexpr double kOverrun = 1.25;

bool can_share_batch(const JobSpec& one, const JobSpec& other) {
  return one.shape == other.shape && one.model == other.model;
}

}  // namespace

Decisions Planner::plan(TimePoint now) {
  Decisions plan;
  drop_doomed(now);
  start_measuring(plan);
  // Arrivals may need the room of a worker that is about to be busy again.
  plan.release = memory_.reclaim(std::exchange(releasing_, false));
  Outcome outcome = Outcome::kAgain;
  while (outcome == Outcome::kAgain) outcome = dispatch_first(now, plan);
  if (outcome != Outcome::kWaitingForCores) prepare_ahead(plan);

  for (const Entry& entry : queue_) {
    if (entry.is_in_hand() || entry.spec().deadline == kNoDeadline) continue;
    plan.review = std::min(plan.review, entry.last_start() + TimePoint::duration(1));
  }
  plan.drop = std::exchange(dropped_, {});
  return plan;
}

Planner::Outcome Planner::dispatch_first(TimePoint now, Decisions& plan) {
  // Earlier jobs are prepared before a later one runs, so that a rare shape never starves.
  auto head = queue_.begin();
  for (; head != queue_.end() && head->stage != Stage::kReady; ++head) {
    if (head->stage == Stage::kWaiting && spare_cores() > 0) start_preparing(*head, plan);
  }
  if (head == queue_.end()) {
    filling_until_.reset();
    return Outcome::kBlocked;
  }

  // The first idle worker, so that a lone client always meets the same warm threads and memory.
  const auto idle = std::find_if(workers_.begin(), workers_.end(),
                                 [](const Running& batch) { return batch.jobs.empty(); });
  const int worker = static_cast<int>(idle - workers_.begin());
  const int running = running_batches();
  const JobSpec& spec = head->spec();
  if (idle == workers_.end() ||
      cores_outside_batches() < shares_.threads(shares_.workers(), worker) ||
      (running > 0 && spec.workspace > memory_.workspace_room())) {
    return Outcome::kBlocked;
  }

  const size_t affordable = memory_.workspace_limit() / std::max<size_t>(spec.workspace, 1);
  const int split = shares_.split_for(std::min(queue_.size() + running, affordable));
  const int share = shares_.threads(split, worker);
  if (wait_for_members(choose_members(head, split, share, Stage::kUnmeasured, now), share, now,
                       plan)) {
    return Outcome::kBlocked;
  }

  const int threads = choose_threads(spec, split, worker, free_cores(), now);
  if (threads == 0) return Outcome::kWaitingForCores;
  // A batch keeps its share to the end, and jobs that are being prepared soon give theirs back.
  const int wanted = choose_threads(spec, split, worker, cores_outside_batches(), now);
  if (wanted > threads &&
      may_wait(spec, after(spec.deadline, -times_.estimate(spec, wanted).usual), now, plan)) {
    return Outcome::kWaitingForCores;
  }
  if (!head->trial && after(now, times_.estimate(spec, threads).least) > spec.deadline) {
    drop(head, Error(Code::kDeadlineExceeded,
                     "too few cores are free to meet the deadline; allow more time, or retry "
                     "later"));
  } else {
    start_batch(choose_members(head, split, threads, Stage::kReady, now), lend(worker, threads),
                now, plan);
  }
  filling_until_.reset();
  return Outcome::kAgain;
}

/// The worker's share under `split`; less if `cores` are too few, and more if the deadline needs
/// it. 0 if they are too few for any share.
int Planner::choose_threads(const JobSpec& spec, int split, int worker, int cores,
                            TimePoint now) const {
  int chosen = 0;
  for (const int parts : shares_.splits()) {
    const int threads = shares_.threads(parts, worker);
    if (threads > cores) continue;
    if (chosen > 0 &&
        (parts > split || after(now, times_.estimate(spec, threads).usual) > spec.deadline)) {
      break;
    }
    chosen = threads;
  }
  return chosen;
}

/// `head`, and the jobs behind it that have reached `least_stage` and can join it.
Planner::Members Planner::choose_members(Queue::iterator head, int split, int threads,
                                         Stage least_stage, TimePoint now) {
  const JobSpec& spec = head->spec();
  const Seconds each = times_.estimate(spec, threads).usual;
  // Workers side by side are quicker than one long batch, so each takes only its part of the queue.
  const auto most = static_cast<size_t>(
      std::min<int64_t>(spec.batching.max_batch_size.value_or(options_.max_batch_size),
                        ceil_div(static_cast<int64_t>(queue_.size()), split)));

  const double overrun = now < overloaded_until_ ? kOverloadMargin : kOverrun;

  Members members = {head};
  size_t workspace = spec.workspace;
  TimePoint must_end = spec.deadline;
  for (auto entry = std::next(head); entry != queue_.end() && members.size() < most; ++entry) {
    if (entry->withdrawn) continue;
    const JobSpec& other = entry->spec();
    const Seconds time = each * static_cast<double>(members.size() + 1);
    const TimePoint end_by = std::min(must_end, other.deadline);
    const bool in_time =
        end_by == kNoDeadline || (each > Seconds(0) && after(now, time * overrun) <= end_by);
    if (can_share_batch(spec, other) && entry->stage >= least_stage && in_time &&
        time <= spec.batching.max_batch_time.value_or(options_.max_batch_time) &&
        workspace + other.workspace <= memory_.workspace_room()) {
      members.push_back(entry);
      workspace += other.workspace;
      must_end = end_by;
    } else {
      // It was admitted on the promise of its turn, so those who overtake it must leave it time.
      must_end = std::min(must_end, after(other.deadline, -entry->work / threads));
    }
  }
  return members;
}

/// Whether the batch should wait for members that are not prepared yet, which get its cores.
bool Planner::wait_for_members(const Members& members, int threads, TimePoint now,
                               Decisions& plan) {
  const auto is_ready = [](Queue::iterator entry) { return entry->stage == Stage::kReady; };
  if (std::all_of(members.begin(), members.end(), is_ready)) return false;

  const Seconds time =
      times_.estimate(members.front()->spec(), threads).usual * static_cast<double>(members.size());
  TimePoint until = kNoDeadline;
  for (const auto& entry : members) {
    until = std::min(until, after(entry->spec().deadline, -time * kOverrun));
  }
  if (!may_wait(members.front()->spec(), until, now, plan)) return false;

  for (const auto& entry : members) {
    if (entry->stage == Stage::kWaiting && spare_cores() > 0) start_preparing(*entry, plan);
  }
  return true;
}

/// Whether the next batch, which must start by `latest`, may wait. If so, the plan is reviewed when
/// it no longer may.
bool Planner::may_wait(const JobSpec& spec, TimePoint latest, TimePoint now, Decisions& plan) {
  if (!filling_until_) {
    filling_until_ = after(now, spec.batching.max_batch_wait.value_or(options_.max_batch_wait));
  }
  const TimePoint until = std::min(*filling_until_, latest);
  if (now >= until) return false;
  plan.review = std::min(plan.review, until);
  return true;
}

/// The lowest cores that no batch has. A busy worker so gets back the ones that it has just left,
/// whose caches are warm, and a share that is halved falls into two runs of neighbours.
Lease Planner::lend(int worker, int threads) const {
  std::vector<bool> taken(shares_.cores());
  for (const Running& batch : workers_) {
    for (const int core : batch.lease.cores) taken[core] = true;
  }
  Lease lease{worker};
  for (int core = 0; lease.threads() < threads; ++core) {
    if (!taken[core]) lease.cores.push_back(core);
  }
  return lease;
}

void Planner::start_batch(const Members& members, const Lease& lease, TimePoint now,
                          Decisions& plan) {
  const Seconds each = times_.estimate(members.front()->spec(), lease.threads()).usual;
  Running& batch = workers_[lease.worker];
  batch.lease = lease;
  batch.expected_end = after(now, each * static_cast<double>(members.size()));
  batch.charged = each * static_cast<double>(members.size()) * lease.threads();
  used_[members.front()->spec().sharer()] += batch.charged;
  size_t workspace = 0;
  for (const auto& entry : members) {
    workspace += entry->spec().workspace;
    batch.jobs.push_back(std::move(entry->job));
    queue_.erase(entry);
  }
  put_in_order();
  memory_.start_batch(lease.worker, workspace);
  // Now, since a workspace cannot be taken back once its worker has started the next batch.
  for (const int worker : memory_.reclaim()) plan.release.push_back(worker);
  plan.run.push_back({lease, batch.jobs});
}

void Planner::start_measuring(Decisions& plan) {
  if (measuring_) return;
  const auto entry = std::ranges::find(queue_, Stage::kUnmeasured, &Entry::stage);
  if (entry == queue_.end()) return;
  entry->stage = Stage::kMeasuring;
  measuring_ = true;
  plan.measure = entry->job;
}

void Planner::start_preparing(Entry& entry, Decisions& plan) {
  entry.stage = Stage::kPreparing;
  ++preparing_;
  plan.prepare.push_back(entry.job);
}

/// Gives spare cores to the next round of batches. A prepared job is large, so it goes no further.
void Planner::prepare_ahead(Decisions& plan) {
  if (queue_.empty()) return;
  int ahead = shares_.workers() *
              queue_.front().spec().batching.max_batch_size.value_or(options_.max_batch_size);
  for (Entry& entry : queue_) {
    if (ahead-- == 0 || spare_cores() == 0) return;
    if (entry.stage == Stage::kWaiting) start_preparing(entry, plan);
  }
}

}  // namespace boxcar
