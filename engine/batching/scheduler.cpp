#include "engine/batching/scheduler.h"

#include <pthread.h>

#include <system_error>
#include <utility>

namespace boxcar {
namespace {

constexpr const char* kCancelledMessage = "the request was cancelled";
constexpr const char* kStoppingMessage = "the server is stopping; retry, or try another replica";

}  // namespace

Scheduler::Scheduler(const BatchingOptions& options, const Resources& resources, Hooks hooks,
                     Clock clock)
    : hooks_(std::move(hooks)),
      clock_(std::move(clock)),
      planner_(options, resources),
      workers_(shares().workers()) {
  const auto start = [this](const char* name, auto body) {
    threads_.emplace_back([name, body] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  };
  try {
    for (Worker& worker : workers_) start("boxcar-run", [this, &worker] { run_batches(worker); });
    // These are threads apart, so that a worker's team and memory serve batches alone. The planner
    // sees to it that no more are busy, of both kinds together, than there are cores.
    for (int core = 0; core < planner_.cores(); ++core) {
      start("boxcar-prepare", [this] { prepare_jobs(); });
    }
    start("boxcar-measure", [this] { measure_jobs(); });
    start("boxcar-time", [this] { keep_time(); });
  } catch (const std::system_error& error) {
    end_threads();
    fail(Code::kResourceExhausted, "could not start a thread (", error.what(),
         "); lower --threads");
  }
}

Scheduler::~Scheduler() {
  stop();
  end_threads();
}

void Scheduler::end_threads() {
  {
    const Lock lock(mutex_);
    ending_ = true;
  }
  for (Worker& worker : workers_) worker.wake.notify_all();
  wake_measurer_.notify_all();
  wake_preparer_.notify_all();
  wake_timekeeper_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Scheduler::submit(const JobHandle& job, const std::stop_token& cancelled) {
  // Making or destroying this can run or wait for its function, so neither is done under the lock.
  std::unique_ptr<Canceller> canceller;
  if (cancelled.stop_possible()) {
    canceller = std::make_unique<Canceller>(cancelled, [this, job = job.get()] {
      const Lock lock(mutex_);
      planner_.withdraw(job, Error(Code::kCancelled, kCancelledMessage));
      replan();
    });
  }

  const Lock lock(mutex_);
  if (job->spec.is_sequel ? stopped_ : closed_) fail(Code::kUnavailable, kStoppingMessage);
  if (cancelled.stop_requested()) fail(Code::kCancelled, kCancelledMessage);
  planner_.admit(job, clock_());
  ++unfinished_;
  if (canceller) cancellers_[job.get()] = std::move(canceller);
  replan();
}

std::shared_ptr<void> Scheduler::reserve(const MemoryNeeds& needs) {
  {
    const Lock lock(mutex_);
    planner_.reserve(needs);
    replan();
  }
  return {this, [needs](Scheduler* self) {
            const Lock lock(self->mutex_);
            self->planner_.unreserve(needs);
            self->replan();
          }};
}

void Scheduler::replan() {
  Decisions plan = planner_.plan(clock_());
  for (const int worker : plan.release) {
    if (hooks_.release) hooks_.release(worker);
  }
  for (Batch& batch : plan.run) {
    Worker& worker = workers_[batch.lease.worker];
    worker.next = std::move(batch);
    worker.wake.notify_one();
  }
  if (plan.measure) {
    to_measure_ = plan.measure.get();
    wake_measurer_.notify_one();
  }
  for (JobHandle& job : plan.prepare) {
    to_prepare_.push_back(std::move(job));
    wake_preparer_.notify_one();
  }
  for (DroppedJob& dropped : plan.drop) to_drop_.push_back(std::move(dropped));
  if (!to_drop_.empty() || plan.review < review_) wake_timekeeper_.notify_one();
  review_ = plan.review;
}

void Scheduler::run_batches(Worker& worker) {
  Lock lock(mutex_);
  while (true) {
    worker.wake.wait(lock, [&] { return worker.next || ending_; });
    if (!worker.next) return;
    Batch batch = *std::exchange(worker.next, std::nullopt);
    lock.unlock();
    const TimePoint start = clock_();
    bool succeeded = false;
    std::vector<std::optional<Error>> errors = run_batch(batch, succeeded);
    const Seconds time = clock_() - start;
    lock.lock();
    // Before the answers, so that a client's next request finds the room that its last one left.
    planner_.finished(batch.lease.worker, time, succeeded);
    replan();
    for (size_t i = 0; i < errors.size(); ++i) {
      finish(lock, std::move(batch.jobs[i]), std::move(errors[i]));
    }
  }
}

std::vector<std::optional<Error>> Scheduler::run_batch(const Batch& batch, bool& succeeded) {
  std::vector<std::optional<Error>> errors(batch.jobs.size());
  errors.front() = error_of([&] { hooks_.run(batch.jobs, batch.lease); });
  succeeded = !errors.front();
  if (!succeeded && batch.jobs.size() > 1) {
    for (size_t i = 0; i < errors.size(); ++i) {
      errors[i] = error_of([&] { hooks_.run({&batch.jobs[i], 1}, batch.lease); });
    }
  }
  return errors;
}

void Scheduler::measure_jobs() {
  Lock lock(mutex_);
  while (true) {
    wake_measurer_.wait(lock, [&] { return to_measure_ != nullptr || ending_; });
    if (to_measure_ == nullptr) return;
    // The planner keeps the job alive until it is told that this is done.
    Job* job = std::exchange(to_measure_, nullptr);
    lock.unlock();
    MemoryNeeds more;
    const std::optional<Error> error = error_of([&] { more = job->measure(); });
    lock.lock();
    planner_.measured(job, error, more);
    replan();
  }
}

void Scheduler::prepare_jobs() {
  Lock lock(mutex_);
  while (true) {
    wake_preparer_.wait(lock, [&] { return !to_prepare_.empty() || ending_; });
    if (to_prepare_.empty()) return;
    // The planner keeps the job alive until it is told that this is done.
    Job* job = to_prepare_.front().get();
    to_prepare_.pop_front();
    lock.unlock();
    const TimePoint start = clock_();
    const std::optional<Error> error = error_of([&] { job->prepare(); });
    const Seconds time = clock_() - start;
    lock.lock();
    planner_.prepared(job, error, time);
    replan();
  }
}

/// Answers dropped jobs and reviews the queue on time, even while every core is lent.
void Scheduler::keep_time() {
  Lock lock(mutex_);
  while (!ending_) {
    if (!to_drop_.empty()) {
      DroppedJob dropped = std::move(to_drop_.front());
      to_drop_.pop_front();
      finish(lock, std::move(dropped.job), std::move(dropped.reason));
    } else if (review_ == kNoDeadline) {
      wake_timekeeper_.wait(lock);
    } else if (const TimePoint now = clock_(); now < review_) {
      wake_timekeeper_.wait_for(lock, review_ - now);
    } else {
      replan();
    }
  }
}

void Scheduler::finish(Lock& lock, JobHandle job, std::optional<Error> error) {
  auto canceller = cancellers_.extract(job.get());
  lock.unlock();
  canceller = {};
  job->finish(std::move(error));
  job.reset();
  lock.lock();
  if (--unfinished_ == 0) idle_.notify_all();
}

void Scheduler::close() {
  const Lock lock(mutex_);
  closed_ = true;
}

bool Scheduler::wait_until_idle(TimePoint until) {
  Lock lock(mutex_);
  const auto idle = [this] { return unfinished_ == 0; };
  if (until != kNoDeadline) return idle_.wait_until(lock, until, idle);
  idle_.wait(lock, idle);
  return true;
}

void Scheduler::stop() {
  {
    const Lock lock(mutex_);
    closed_ = true;
    stopped_ = true;
    planner_.withdraw_all(Error(Code::kUnavailable, kStoppingMessage));
    replan();
  }
  wait_until_idle();
}

void Scheduler::forget(const std::string& model) {
  const Lock lock(mutex_);
  planner_.forget(model);
}

void Scheduler::release_workspaces() {
  const Lock lock(mutex_);
  planner_.release_workspaces();
  replan();
}

void Scheduler::set_memory_budget(size_t bytes) {
  const Lock lock(mutex_);
  planner_.set_memory_budget(bytes);
  replan();
}

void Scheduler::poll() {
  const Lock lock(mutex_);
  replan();
}

SchedulerGauges Scheduler::gauges() const {
  const Lock lock(mutex_);
  return planner_.gauges();
}

}  // namespace boxcar
