#include "engine/batching/scheduler.h"

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <random>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

using namespace std::chrono_literals;

struct TestJob final : Job {
  void prepare() override {
    if (on_prepare) on_prepare();
  }
  void finish(std::optional<Error> error) noexcept override {
    if (on_finish) on_finish();
    // A second call would throw, and so end the program.
    promise.set_value(error ? std::optional(error->code()) : std::nullopt);
  }

  std::function<void()> on_prepare;
  std::function<void()> on_run;
  std::function<void()> on_finish;
  std::atomic<int> runs = 0;
  std::promise<std::optional<Code>> promise;
  std::shared_future<std::optional<Code>> outcome = promise.get_future();
};
using Handle = std::shared_ptr<TestJob>;

void run_jobs(std::span<const JobHandle> jobs, const Lease&) {
  for (const JobHandle& handle : jobs) {
    auto& job = static_cast<TestJob&>(*handle);
    ++job.runs;
    if (job.on_run) job.on_run();
  }
}

Handle submit(Scheduler& scheduler, const JobSpec& spec = {}, const std::stop_token& stop = {}) {
  auto job = std::make_shared<TestJob>();
  job->spec = spec;
  scheduler.submit(job, stop);
  return job;
}

/// Holds every core of an idle scheduler until it is opened.
class Gate {
 public:
  explicit Gate(Scheduler& scheduler) {
    job->spec.model = "gate";
    job->on_run = [this] {
      entered_.set_value();
      opened_.wait();
    };
    scheduler.submit(job);
    running_.wait();
  }
  ~Gate() {
    open();
    job->outcome.wait();
  }

  void open() {
    std::call_once(once_, [this] { open_.set_value(); });
  }

  const Handle job = std::make_shared<TestJob>();

 private:
  std::promise<void> entered_;
  std::future<void> running_ = entered_.get_future();
  std::promise<void> open_;
  std::future<void> opened_ = open_.get_future();
  std::once_flag once_;
};

TEST(Scheduler, AJobThatFailsDoesNotFailItsBatch) {
  Scheduler scheduler({.max_batch_wait = 1h, .workers = 1}, {2}, {run_jobs});
  std::vector<Handle> jobs(4);
  for (Handle& job : jobs) job = std::make_shared<TestJob>();
  jobs[1]->on_prepare = [] { fail(Code::kInvalidArgument, "cut off"); };
  jobs[2]->on_run = [] { throw std::bad_alloc(); };
  {
    const Gate gate(scheduler);
    for (const Handle& job : jobs) scheduler.submit(job);
  }
  EXPECT_EQ(jobs[0]->outcome.get(), std::nullopt);
  EXPECT_EQ(jobs[0]->runs, 2) << "once in the batch that failed, and once alone";
  EXPECT_EQ(jobs[1]->outcome.get(), Code::kInvalidArgument);
  EXPECT_EQ(jobs[2]->outcome.get(), Code::kResourceExhausted);
  EXPECT_EQ(jobs[3]->outcome.get(), std::nullopt);
}

TEST(Scheduler, CancellingFreesThePlaceAtOnceAndAnswersWhileEveryCoreIsBusy) {
  Scheduler scheduler({.max_queue = 1}, {2}, {run_jobs});
  const Gate gate(scheduler);
  std::stop_source stop;
  const Handle cancelled = submit(scheduler, {}, stop.get_token());
  EXPECT_THAT([&] { submit(scheduler); }, FailsWith("the queue is full"));
  stop.request_stop();
  submit(scheduler);
  EXPECT_EQ(cancelled->outcome.get(), Code::kCancelled);
  EXPECT_EQ(cancelled->runs, 0);
  EXPECT_THAT([&] { submit(scheduler, {}, stop.get_token()); }, FailsWith("cancelled"));
}

TEST(Scheduler, ADeadlinePassesWhileEveryCoreIsBusy) {
  Scheduler scheduler({}, {2}, {run_jobs});
  const Gate gate(scheduler);
  const Handle job = submit(scheduler, {.deadline = steady_now() + 500ms});
  EXPECT_EQ(job->outcome.get(), Code::kDeadlineExceeded);
}

TEST(Scheduler, ItLearnsRunTimesAndJudgesDeadlinesByItsOwnClock) {
  std::atomic<TimePoint> now = TimePoint();
  Scheduler scheduler({}, {2}, {run_jobs}, [&] { return now.load(); });
  const auto slow = std::make_shared<TestJob>();
  slow->on_run = [&] { now = now.load() + 1h; };
  scheduler.submit(slow);
  slow->outcome.wait();
  EXPECT_THAT([&] { submit(scheduler, {.deadline = now.load() + 59min}); },
              FailsWith("would take about 3600000 ms"));

  const Gate gate(scheduler);
  const Handle queued = submit(scheduler, {.deadline = now.load() + 3h});
  now = now.load() + 119min;
  scheduler.poll();
  EXPECT_EQ(scheduler.gauges().queued, 1);
  now = now.load() + 2min;
  scheduler.poll();
  EXPECT_EQ(queued->outcome.get(), Code::kDeadlineExceeded);
}

TEST(Scheduler, ClosingRefusesNewJobsAndFinishesAcceptedOnes) {
  Scheduler scheduler({}, {2}, {run_jobs});
  Gate gate(scheduler);
  const Handle queued = submit(scheduler);
  scheduler.close();
  EXPECT_THAT([&] { submit(scheduler); }, FailsWith("stopping"));
  EXPECT_FALSE(scheduler.wait_until_idle(steady_now() + 10ms));
  gate.open();
  EXPECT_TRUE(scheduler.wait_until_idle());
  ASSERT_EQ(queued->outcome.wait_for(0s), std::future_status::ready);
  EXPECT_EQ(queued->outcome.get(), std::nullopt);
}

TEST(Scheduler, StoppingDropsQueuedJobsAndWaitsForRunningOnes) {
  Scheduler scheduler({}, {2}, {run_jobs});
  Gate gate(scheduler);
  const auto queued = std::make_shared<TestJob>();
  queued->on_finish = [&] { gate.open(); };
  scheduler.submit(queued);
  scheduler.stop();
  EXPECT_EQ(queued->outcome.get(), Code::kUnavailable);
  ASSERT_EQ(gate.job->outcome.wait_for(0s), std::future_status::ready);
  EXPECT_EQ(gate.job->outcome.get(), std::nullopt);
}

TEST(Scheduler, AFinishingJobMaySubmitTheNextAndCancelItself) {
  Scheduler scheduler({.max_queue = 1}, {1, 100}, {run_jobs});
  std::stop_source stop;
  Handle second;
  const auto first = std::make_shared<TestJob>();
  first->spec.bytes = 100;
  first->on_finish = [&] {
    stop.request_stop();
    second = submit(scheduler, {.bytes = 100});
  };
  scheduler.submit(first, stop.get_token());
  EXPECT_EQ(first->outcome.get(), std::nullopt);
  EXPECT_EQ(second->outcome.get(), std::nullopt);
}

TEST(Scheduler, ManyThreadsGetOneAnswerEachAndNeverMoreCoresThanThereAre) {
  constexpr int kCores = 6;
  std::atomic<int> busy = 0;
  const auto use_cores = [&](int cores) {
    EXPECT_LE(busy += cores, kCores);
    std::this_thread::sleep_for(50us);
    busy -= cores;
  };
  // Not atomic, so that ThreadSanitizer sees any overlap of a worker's runs and releases.
  std::vector<int> workspaces(3);
  Scheduler scheduler({.max_batch_wait = 200us, .max_queue = 16, .workers = 3}, {kCores, 1000},
                      {[&](std::span<const JobHandle> jobs, const Lease& lease) {
                         ++workspaces[lease.worker];
                         use_cores(lease.threads());
                         run_jobs(jobs, lease);
                       },
                       [&](int worker) { workspaces[worker] = 0; }});

  const auto client = [&](unsigned seed) {
    std::mt19937 random(seed);
    int answered = 0;
    for (int round = 0; round < 60; ++round) {
      std::stop_source stop;
      std::vector<Handle> accepted;
      for (int i = 0; i < 4; ++i) {
        const auto job = std::make_shared<TestJob>();
        job->spec = {"",
                     random() % 2,
                     1,
                     random() % 60,
                     random() % 300,
                     i == 0 ? after(steady_now(), random() % 2000 * 1us) : kNoDeadline};
        job->on_prepare = [&] { use_cores(1); };
        if (!error_of([&] { scheduler.submit(job, stop.get_token()); })) accepted.push_back(job);
      }
      std::this_thread::sleep_for(random() % 300 * 1us);
      if (random() % 3 == 0) stop.request_stop();
      for (const Handle& job : accepted) {
        const int ran = job->outcome.get() ? 0 : 1;
        EXPECT_EQ(job->runs, ran);
        answered += ran;
      }
    }
    return answered;
  };
  std::vector<std::future<int>> clients(8);
  for (unsigned i = 0; i < clients.size(); ++i)
    clients[i] = std::async(std::launch::async, client, i);
  int answered = 0;
  for (auto& count : clients) answered += count.get();
  EXPECT_GT(answered, 0);
  scheduler.wait_until_idle();
  EXPECT_EQ(scheduler.gauges().busy_cores, 0);
}

}  // namespace
}  // namespace boxcar
