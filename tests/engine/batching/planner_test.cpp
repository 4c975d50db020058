#include <gmock/gmock.h>

#include <random>
#include <span>

#include "tests/engine/batching/simulation.h"

namespace boxcar {
namespace {

using Handle = Simulation::Handle;
using ::testing::ElementsAre;

/// Sends a job now, and another whenever one is answered, until `until`.
void keep_sending(Simulation& sim, const std::function<JobSpec()>& spec, double until) {
  const Handle job = Simulation::job(spec());
  job->then = [&sim, spec, until] {
    if (sim.now() < until) keep_sending(sim, spec, until);
  };
  sim.submit(job);
}

TEST(CoreShares, WorkersGrowWithTheRootOfTheCores) {
  std::vector<int> workers;
  for (const int cores : {1, 2, 4, 8, 16, 64}) workers.push_back(CoreShares(cores, 0).workers());
  EXPECT_THAT(workers, ElementsAre(1, 2, 2, 4, 4, 8));
  EXPECT_EQ(CoreShares(2, 16).workers(), 2);
}

TEST(CoreShares, EverySplitUsesEveryCore) {
  for (int cores = 1; cores <= 70; ++cores) {
    for (const int workers : {0, 3, 5}) {
      const CoreShares shares(cores, workers);
      for (const int split : shares.splits()) {
        int total = 0;
        for (int worker = 0; worker < split; ++worker) total += shares.threads(split, worker);
        EXPECT_EQ(total, cores);
      }
    }
  }
}

TEST(Planner, ALoneJobGetsEveryCoreAndWaitsForNothing) {
  for (const int cores : {1, 2, 6, 64}) {
    Simulation sim({.max_batch_wait = Seconds(10)}, {cores});
    const Handle job = sim.submit();
    sim.run();
    EXPECT_NEAR(*job->started, job->prepare_seconds, 1e-6);
    EXPECT_EQ(job->lease.threads(), cores);
    EXPECT_EQ(job->lease.worker, 0);
  }
}

TEST(Planner, JobsShareTheCoresBeforeTheyShareABatch) {
  for (const int count : {2, 4, 8}) {
    Simulation sim({}, {64});
    const auto jobs = burst(sim, count);
    sim.run();
    for (const Handle& job : jobs) {
      EXPECT_EQ(job->lease.threads(), 64 / count);
      EXPECT_EQ(job->batch_size, 1);
      EXPECT_LT(*job->started, 0.01);
    }
  }
}

TEST(Planner, SixteenClientsOnTwoCoresAreBatchedAndKeepBothBusy) {
  Simulation sim;
  std::mt19937 random(1);
  for (int client = 0; client < 16; ++client) {
    keep_sending(
        sim, [&] { return JobSpec{.shape = random() % 4}; }, 100);
  }
  sim.run();
  double jobs = 0;
  for (const auto& batch : sim.batches) jobs += batch.size();
  EXPECT_GT(jobs / sim.batches.size(), 2);
  EXPECT_GT(jobs / sim.now(), 0.95 * 2);
}

TEST(Planner, BusyWorkersOnManyCoresEachKeepOneRunOfNeighbours) {
  Simulation sim({}, {64});
  std::mt19937 random(1);
  for (int client = 0; client < 64; ++client) {
    keep_sending(
        sim, [&] { return JobSpec{.shape = random() % 4}; }, 30);
  }
  sim.run();
  std::map<int, std::vector<int>> cores_of;
  int batches = 0;
  int moves = 0;
  for (const auto& batch : sim.batches) {
    if (*batch[0]->started < 5 || *batch[0]->started > 25) continue;
    const Lease& lease = batch[0]->lease;
    EXPECT_EQ(lease.threads(), 8);
    EXPECT_EQ(lease.cores.back() - lease.cores.front(), 7);
    moves += std::exchange(cores_of[lease.worker], lease.cores) != lease.cores ? 1 : 0;
    ++batches;
  }
  EXPECT_EQ(cores_of.size(), 8);
  EXPECT_LT(moves, batches / 10);
}

TEST(Planner, WithADeviceTwoBatchesRunWhileEveryCorePrepares) {
  for (const int cores : {1, 16}) {
    Simulation sim({.max_batch_time = Seconds(100)}, {.cores = cores, .offloads = true});
    sim.teach();
    burst(sim, 2);
    sim.run(0.01);
    EXPECT_EQ(sim.planner.gauges().running, 2);
    const auto queued = burst(sim, 16);
    EXPECT_EQ(sim.planner.gauges().busy_cores, cores);
    sim.run();
    for (const Handle& job : std::span(queued).first(8)) {
      EXPECT_EQ(job->lease.threads(), 1);
      EXPECT_EQ(job->batch_size, 4);
    }
  }
}

TEST(Planner, ABatchHoldsOneModelAndShapeAndAModelsOldestGoesFirst) {
  Simulation sim({.max_batch_size = 3, .workers = 1});
  occupy(sim);
  std::vector<Handle> jobs;
  for (const JobSpec& spec :
       std::vector<JobSpec>{{"a", 1}, {"a", 2}, {"b", 1}, {"a", 1}, {"a", 2}, {"a", 1}, {"a", 1}}) {
    jobs.push_back(sim.submit(spec));
  }
  sim.run();
  EXPECT_EQ(std::erase(sim.batches, std::vector{jobs[2]}), 1);
  EXPECT_THAT(sim.batches, ElementsAre(testing::_, ElementsAre(jobs[0], jobs[3], jobs[5]),
                                       ElementsAre(jobs[1], jobs[4]), ElementsAre(jobs[6])));
}

TEST(Planner, ARareShapeIsNotStarvedByAFlood) {
  Simulation sim;
  for (int client = 0; client < 16; ++client)
    keep_sending(
        sim, [] { return JobSpec(); }, 200);
  sim.run(20);
  const Handle rare = sim.submit({.shape = 7});
  sim.run();
  EXPECT_LT(*rare->started, 20 + 16 / 2 + 4);  // The jobs ahead of it, and one batch.
}

TEST(Planner, ABatchWaitsForAJobBeingPreparedButNoLongerThanTheLongestWait) {
  for (const double slow : {0.3, 0.7}) {
    Simulation sim({.max_batch_wait = Seconds(0.5), .workers = 1}, {1});
    const auto jobs = std::vector{Simulation::job(), Simulation::job(), Simulation::job()};
    jobs[1]->prepare_seconds = slow;
    for (const Handle& job : jobs) sim.submit(job);
    sim.run();
    EXPECT_EQ(jobs[0]->batch_size, slow < 0.5 ? 3 : 2);
  }

  Simulation sim({.max_batch_wait = Seconds(0.5), .workers = 2}, {2});
  const Handle slow = Simulation::job();
  slow->prepare_seconds = 10;
  const Handle quick = sim.submit();
  sim.submit(slow);
  burst(sim, 6);
  sim.run();
  EXPECT_NEAR(*quick->started, 0.5, 0.01);
}

TEST(Planner, AFloodOfDamagedJobsDoesNotKeepAGoodOneFromRunning) {
  Simulation sim;
  const Handle good = sim.submit();
  for (int i = 0; i < 200; ++i) {
    const Handle bad = Simulation::job();
    bad->damaged = true;
    bad->prepare_seconds = 0.01;
    sim.submit(bad);
  }
  sim.run();
  EXPECT_LT(*good->started, 0.05);
  EXPECT_EQ(sim.batches.size(), 1);
}

TEST(Planner, ABatchIsBoundedInTime) {
  Simulation sim({.max_batch_size = 8, .max_batch_time = Seconds(3.5), .workers = 1}, {1});
  sim.teach();
  const auto jobs = burst(sim, 8);
  sim.run();
  EXPECT_EQ(jobs[0]->batch_size, 3);
}

TEST(Planner, AFullQueueRefusesAtOnceAndACancelledJobFreesItsPlace) {
  Simulation sim({.max_queue = 2});
  occupy(sim);
  const auto jobs = burst(sim, 3);
  EXPECT_FALSE(jobs[1]->refused);
  EXPECT_EQ(jobs[2]->error, Code::kResourceExhausted);

  sim.cancel(jobs[0]);
  EXPECT_EQ(jobs[0]->error, Code::kCancelled);
  const Handle next = sim.submit();
  sim.run();
  EXPECT_TRUE(next->answered_in_time());
  EXPECT_FALSE(jobs[0]->prepared);
}

TEST(Planner, AJobCancelledWhileItIsPreparedNeverRunsAndARunningOneEnds) {
  Simulation sim;
  const Handle preparing = sim.submit();
  sim.cancel(preparing);
  EXPECT_FALSE(preparing->ended);
  sim.run();
  EXPECT_EQ(preparing->error, Code::kCancelled);
  EXPECT_TRUE(sim.batches.empty());

  const Handle running = sim.submit();
  sim.run(0.1);
  sim.cancel(running);
  sim.run();
  EXPECT_TRUE(running->answered_in_time());
}

TEST(Memory, AJobThatCouldNeverFitIsTooLargeAndOneThatMustWaitIsRefused) {
  Simulation sim({}, {2, 1000});
  EXPECT_EQ(sim.submit({.bytes = 600, .workspace = 401})->error, Code::kTooLarge);
  const auto jobs = burst(sim, 3, {.bytes = 300, .workspace = 200});
  EXPECT_FALSE(jobs[1]->refused);
  EXPECT_EQ(jobs[2]->error, Code::kResourceExhausted);
  sim.run();
  EXPECT_FALSE(sim.submit({.bytes = 600, .workspace = 400})->refused);
}

TEST(Memory, WithRoomForOneWorkspaceJobsRunOneAtATimeOnEveryCore) {
  Simulation sim({}, {2, 1000});
  occupy(sim);
  const auto jobs = burst(sim, 6, {.bytes = 10, .workspace = 600});
  sim.run();
  for (const Handle& job : jobs) {
    EXPECT_EQ(job->batch_size, 1);
    EXPECT_EQ(job->lease.threads(), 2);
  }
}

TEST(Memory, ASlowPreparationKeepsABatchFromItsCoresOnlyForTheLongestWait) {
  Simulation sim({.max_batch_wait = Seconds(0.5)}, {2, 1000});
  const Handle first = sim.submit({.workspace = 600});
  const Handle slow = Simulation::job({.shape = 1});
  slow->prepare_seconds = 10;
  sim.submit(slow);
  sim.run();
  EXPECT_NEAR(*first->started, 0.5, 0.01);
  EXPECT_EQ(first->lease.threads(), 1);
}

TEST(Memory, AnIdleWorkerKeepsItsWorkspaceUntilTheRoomIsWanted) {
  Simulation sim({}, {2, 1000});
  sim.teach({.workspace = 700});
  sim.teach({.bytes = 200, .workspace = 100});
  EXPECT_EQ(sim.planner.gauges().memory_reserved, 700);
  sim.teach({.bytes = 800, .workspace = 100});
  EXPECT_EQ(sim.releases, 1);
  EXPECT_EQ(sim.planner.gauges().memory_reserved, 100);
}

TEST(Planner, UnderAnyMixEveryJobEndsOnceAndNothingIsOverlent) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const BatchingOptions options{1 + below(8), Seconds(below(3) * 0.05), Seconds(1 + below(9)),
                                  1 + below(40), below(6)};
    Simulation sim(options, {1 + below(13), 1000});
    std::vector<Handle> jobs;
    for (int i = 0; i < 200; ++i) {
      const Handle job = Simulation::job(
          {below(2) == 0 ? "a" : "b", random() % 3, 1, random() % 80, 1 + random() % 400,
           below(2) == 0 ? kNoDeadline : Simulation::at(sim.now() + below(100) * 0.1)},
          0.01 + below(100) * 0.02);
      job->damaged = below(10) == 0;
      job->prepare_seconds = below(20) * 0.01;
      job->spec.is_measured = below(3) > 0;
      job->more = {random() % 40, random() % 400};
      jobs.push_back(sim.submit(job));
      if (below(5) == 0) sim.cancel(jobs[jobs.size() - 1 - below(std::min(i + 1, 8))]);
      if (below(2) == 0) sim.run(below(30) * 0.01);
      ASSERT_LE(sim.planner.gauges().queued, options.max_queue);
    }
    sim.run();
    for (const Handle& job : jobs) {
      ASSERT_TRUE(job->ended);
      EXPECT_LE(job->batch_size, options.max_batch_size);
      EXPECT_NE(job->started.has_value(), job->error.has_value());
      EXPECT_LE(Simulation::at(job->started.value_or(0)), job->spec.deadline);
    }
    EXPECT_EQ(sim.planner.gauges().queued + sim.planner.gauges().running, 0);
  }
}

}  // namespace
}  // namespace boxcar
