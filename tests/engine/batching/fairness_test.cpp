#include "tests/engine/batching/simulation.h"

namespace boxcar {
namespace {

/// Keeps `clients` jobs of a model in the system, and adds up the time on the cores that it gets.
void flood(Simulation& sim, const JobSpec& spec, double work, int clients, double& got) {
  for (int client = 0; client < clients; ++client) {
    const Simulation::Handle job = Simulation::job(spec, work);
    job->then = [&sim, spec, work, &got] {
      got += work;
      flood(sim, spec, work, 1, got);
    };
    sim.submit(job);
  }
}

TEST(Fairness, ModelsShareTheCoresByTimeHoweverManyJobsEachSends) {
  Simulation sim;
  double heavy = 0;
  double light = 0;
  flood(sim, {.model = "heavy"}, 1, 100, heavy);
  flood(sim, {.model = "light"}, 0.1, 12, light);
  sim.run(300);
  EXPECT_NEAR(light / (heavy + light), 0.5, 0.05);
  EXPECT_GT(heavy + light, 0.95 * 600);
}

TEST(Fairness, AModelThatWasIdleGoesNextButHasSavedNothingUp) {
  Simulation sim({.max_batch_size = 1});
  double first = 0;
  double second = 0;
  flood(sim, {.model = "first"}, 1, 50, first);
  sim.run(100);
  const auto lone = sim.submit({.model = "second"});
  sim.run(3);
  EXPECT_LE(lone->started.value(), 101.1);

  first = 0;
  flood(sim, {.model = "second"}, 1, 50, second);
  sim.run(40);
  EXPECT_NEAR(first, second, 4);
}

TEST(Fairness, TimeSpentOnDamagedJobsCountsToo) {
  Simulation sim;
  sim.teach({.model = "good"});
  const auto first = sim.submit({.model = "good"});
  for (int i = 0; i < 200; ++i) {
    const auto job = Simulation::job({.model = "bad"});
    job->damaged = true;
    job->prepare_seconds = 0.5;
    sim.submit(job);
  }
  const auto second = sim.submit({.model = "good"});
  sim.run();
  EXPECT_LT(second->ended.value() - first->ended.value(), 4);
}

TEST(Fairness, AFloodGivesUpPlacesInAFullQueueDownToAnEqualShare) {
  Simulation sim({.max_queue = 6});
  occupy(sim);
  const auto flooding = burst(sim, 8, {.model = "a"});
  const auto others = burst(sim, 4, {.model = "b"});
  sim.run();
  for (size_t i = 0; i < flooding.size(); ++i) {
    EXPECT_EQ(flooding[i]->error, i < 3 ? std::nullopt : std::optional(Code::kResourceExhausted));
    EXPECT_EQ(flooding[i]->refused, i >= 6);
  }
  for (size_t i = 0; i < others.size(); ++i) EXPECT_EQ(others[i]->refused, i == 3);
}

TEST(Fairness, AFloodGivesUpMemoryButNotForAJobThatWouldStillNotFit) {
  Simulation sim({}, {.cores = 2, .memory = 100});
  occupy(sim);
  const auto flooding = burst(sim, 10, {.model = "a", .bytes = 10});
  EXPECT_TRUE(sim.submit({.model = "b", .bytes = 70})->refused);
  EXPECT_EQ(sim.planner.gauges().queued, 10);
  const auto other = sim.submit({.model = "b", .bytes = 25});
  sim.run();
  EXPECT_TRUE(other->answered_in_time());
  EXPECT_EQ(std::ranges::count_if(flooding, [](const auto& job) { return !job->error; }), 7);
}

TEST(Fairness, ANewVersionAndItsWarmUpTakeNoPlaceFromTheOldOne) {
  Simulation sim({.max_queue = 6});
  occupy(sim);
  const auto old = burst(sim, 6, {.model = "1", .owner = "a"});
  EXPECT_TRUE(sim.submit({.model = "2", .owner = "a"})->refused);
  const auto chore = sim.submit({.model = "2", .priority = 1, .owner = "a", .is_chore = true});
  sim.run();
  EXPECT_TRUE(chore->answered_in_time());
  for (const auto& job : old) EXPECT_TRUE(job->answered_in_time());
}

TEST(Fairness, ADeadlineCountsOnlyTheWorkThatWouldGoFirst) {
  Simulation sim({.max_batch_size = 1});
  sim.teach({.model = "a"});
  sim.teach({.model = "b"});
  burst(sim, 100, {.model = "a"});
  const TimePoint soon = Simulation::at(sim.now() + 4);
  const auto usual = sim.submit({.model = "a", .deadline = soon});
  const auto urgent = sim.submit({.model = "a", .deadline = soon, .priority = 1});
  const auto other = sim.submit({.model = "b", .deadline = soon});
  sim.run();
  EXPECT_TRUE(usual->refused);
  EXPECT_TRUE(urgent->answered_in_time());
  EXPECT_TRUE(other->answered_in_time());
}

TEST(Priorities, TheyOrderAModelsJobsAndArrivalBreaksTies) {
  Simulation sim({.max_batch_size = 1, .workers = 1});
  occupy(sim);
  std::vector<Simulation::Handle> jobs;
  for (const int priority : {9, 5, 1, 5, 1}) jobs.push_back(sim.submit({.priority = priority}));
  sim.run();
  std::vector<Simulation::Handle> ran;
  for (size_t i = 1; i < sim.batches.size(); ++i) ran.push_back(sim.batches[i][0]);
  EXPECT_EQ(ran, (std::vector{jobs[2], jobs[4], jobs[1], jobs[3], jobs[0]}));
}

TEST(Priorities, TheyWinNothingFromAnotherModel) {
  Simulation sim({.max_batch_size = 1});
  double urgent = 0;
  double idle = 0;
  flood(sim, {.model = "a", .priority = 1}, 1, 20, urgent);
  flood(sim, {.model = "b", .priority = 9}, 1, 20, idle);
  sim.run(50);
  EXPECT_NEAR(urgent, idle, 3);
}

TEST(Priorities, AnUrgentJobTakesTheLastPlaceOfAFullQueue) {
  for (const bool own_limit : {false, true}) {
    Simulation sim({.max_queue = own_limit ? 256 : 3});
    const ModelBatching batching{.max_queue = own_limit ? 3 : 256};
    occupy(sim);
    const auto usual = burst(sim, 4, {.batching = batching});
    const auto urgent = sim.submit({.priority = 1, .batching = batching});
    EXPECT_TRUE(usual[3]->refused);
    EXPECT_EQ(usual[2]->error, Code::kResourceExhausted);
    sim.run();
    EXPECT_TRUE(urgent->answered_in_time() && usual[1]->answered_in_time());
  }
}

TEST(ModelBatching, EachModelKeepsToItsOwnBatchSizeAndTime) {
  Simulation sim({.workers = 1});
  sim.teach({.model = "timed"});
  occupy(sim);
  const auto large = burst(sim, 8, {.model = "large", .batching = {.max_batch_size = 8}});
  const auto single = burst(sim, 8, {.model = "single", .batching = {.max_batch_size = 1}});
  const auto timed =
      burst(sim, 8, {.model = "timed", .batching = {.max_batch_time = Seconds(1.1)}});
  const auto usual = burst(sim, 8, {.model = "usual"});
  sim.run();
  EXPECT_EQ(large[0]->batch_size, 8);
  EXPECT_EQ(single[0]->batch_size, 1);
  EXPECT_EQ(timed[0]->batch_size, 2);
  EXPECT_EQ(usual[0]->batch_size, 4);
}

TEST(Memory, WorkspacesAreFreedWhenAskedAndALowerBudgetHoldsForArrivals) {
  Simulation sim({}, {.cores = 2, .memory = 100});
  sim.teach({.workspace = 40});
  sim.planner.release_workspaces();
  occupy(sim);
  EXPECT_EQ(sim.releases, 1);

  const auto accepted = burst(sim, 3, {.bytes = 20});
  sim.planner.set_memory_budget(30);
  EXPECT_EQ(sim.submit({.bytes = 1})->error, Code::kResourceExhausted);
  sim.run();
  for (const auto& job : accepted) EXPECT_TRUE(job->answered_in_time());
}

TEST(Sequels, TheyPassAFullQueueAndNothingDisplacesThem) {
  Planner planner({.max_queue = 1}, {.cores = 1});
  const TimePoint now = steady_now();
  planner.admit(Simulation::job({.model = "m", .priority = 9, .is_sequel = true}), now);
  planner.admit(Simulation::job({.model = "m", .priority = 9, .is_sequel = true}), now);
  EXPECT_THROW(planner.admit(Simulation::job({.model = "m", .priority = 1}), now), Error);
  EXPECT_THROW(planner.admit(Simulation::job({.model = "other"}), now), Error);
  EXPECT_EQ(planner.gauges().queued, 2);
}

TEST(Reservations, TheyKeepJobsOutUntilTheyAreGivenBack) {
  Planner planner({}, {.cores = 1, .memory = 100});
  const auto job = Simulation::job({.model = "m", .bytes = 30, .workspace = 20});
  planner.reserve({.bytes = 60});
  EXPECT_THROW(planner.reserve({.bytes = 50}), Error);
  EXPECT_THROW(planner.admit(job, steady_now()), Error);
  planner.unreserve({.bytes = 60});
  planner.admit(job, steady_now());
  EXPECT_EQ(planner.gauges().memory_reserved, 30);
}

}  // namespace
}  // namespace boxcar
