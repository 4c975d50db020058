#include <gmock/gmock.h>

#include <random>

#include "tests/engine/batching/simulation.h"

namespace boxcar {
namespace {

using Handle = Simulation::Handle;
using ::testing::ElementsAre;

TEST(Deadlines, DoomedWorkIsRefusedOnArrivalAndTheRestIsAnswered) {
  for (const int cores : {1, 2, 64}) {
    Simulation sim({}, {cores});
    sim.teach({}, cores);  // One second each.
    const auto jobs = burst(sim, 64, {.deadline = Simulation::at(sim.now() + 5)}, cores);
    sim.run();
    int answered = 0;
    for (const Handle& job : jobs) {
      answered += job->answered_in_time() ? 1 : 0;
      EXPECT_TRUE(job->answered_in_time() ||
                  (job->refused && job->error == Code::kDeadlineExceeded));
    }
    EXPECT_GE(answered, 3) << cores << " cores";
  }
}

TEST(Deadlines, AtTenTimesItsCapacityItStillAnswersNearlyAtCapacity) {
  for (const int cores : {2, 8}) {
    Simulation sim({}, {cores});
    sim.teach({}, cores);
    std::mt19937 random(2);
    std::vector<Handle> jobs;
    for (int i = 0; i < 2000; ++i) {
      const double work = cores * std::uniform_real_distribution(0.9, 1.1)(random);
      jobs.push_back(
          sim.submit({.shape = random() % 3, .deadline = Simulation::at(sim.now() + 5)}, work));
      sim.run(0.1);
    }
    sim.run();
    EXPECT_GE(std::count_if(jobs.begin(), jobs.end(),
                            [](const Handle& job) { return job->answered_in_time(); }),
              0.9 * 200)
        << cores << " cores";
  }
}

TEST(Deadlines, UnderLastingOverloadWhatIsAcceptedSurvivesAMachineThatSlowsDown) {
  Simulation sim;
  sim.teach();
  std::vector<Handle> accepted;
  for (int i = 0; i < 4000; ++i) {
    const double work = i / 400 % 2 == 0 ? 1 : 1.5;
    const Handle job = sim.submit({.deadline = Simulation::at(sim.now() + 10)}, work);
    if (!job->refused && i >= 400) accepted.push_back(job);
    sim.run(0.05);
  }
  sim.run();
  EXPECT_GT(accepted.size(), 270);
  EXPECT_TRUE(std::ranges::all_of(accepted, &Simulation::Record::answered_in_time));
}

TEST(Deadlines, AQueuedJobIsDroppedAsSoonAsItCannotMakeIt) {
  Simulation sim;
  sim.teach({}, 2);
  occupy(sim, 100);
  const double deadline = sim.now() + 5;
  const Handle job = sim.submit({.deadline = Simulation::at(deadline)}, 2);
  sim.run();
  EXPECT_FALSE(job->refused || job->started);
  EXPECT_EQ(job->error, Code::kDeadlineExceeded);
  EXPECT_NEAR(*job->ended, deadline - 1, 0.001);
}

TEST(Deadlines, APassedDeadlineIsRefusedEvenWithNothingLearned) {
  Simulation sim;
  sim.run(1);
  EXPECT_EQ(sim.submit({.deadline = Simulation::at(0.5)})->error, Code::kDeadlineExceeded);
}

TEST(Deadlines, ABatchDoesNotOutlastItsMostUrgentJob) {
  Simulation sim({.max_batch_size = 8}, {1});
  sim.teach();
  const Handle urgent = sim.submit({.deadline = Simulation::at(sim.now() + 3)});
  burst(sim, 7);
  sim.run();
  EXPECT_TRUE(urgent->answered_in_time());
  EXPECT_EQ(urgent->batch_size, 2);
}

TEST(Deadlines, JobsThatOvertakeAnotherLeaveItTime) {
  Simulation sim({.max_batch_size = 8}, {1});
  sim.teach();
  sim.submit();
  const Handle overtaken = sim.submit({.shape = 1, .deadline = Simulation::at(sim.now() + 4)});
  burst(sim, 7);
  sim.run();
  EXPECT_TRUE(overtaken->answered_in_time());
}

TEST(Deadlines, AnUrgentJobGetsMoreThanItsShareOfTheCores) {
  Simulation sim;
  sim.teach({}, 2);
  occupy(sim, 0.1);
  const Handle urgent = sim.submit({.deadline = Simulation::at(sim.now() + 1.5)}, 2);
  sim.submit({.shape = 1}, 2);
  sim.run();
  EXPECT_EQ(urgent->lease.threads(), 2);
  EXPECT_TRUE(urgent->answered_in_time());
}

TEST(Deadlines, OneSlowRunChangesNothing) {
  Simulation sim;
  sim.teach({}, 1);
  sim.teach({}, 1000);
  const auto jobs = burst(sim, 2, {.deadline = Simulation::at(sim.now() + 2)});
  sim.run();
  EXPECT_TRUE(jobs[0]->answered_in_time() && jobs[1]->answered_in_time());
}

TEST(Deadlines, ItRecoversEvenIfItsOnlyRunWasSlow) {
  Simulation sim;
  sim.teach({}, 1000);
  std::vector<bool> answered;
  for (int i = 0; i < 6; ++i) {
    const Handle job = sim.submit({.deadline = Simulation::at(sim.now() + 1)});
    sim.run(1.1);
    answered.push_back(job->answered_in_time());
  }
  EXPECT_THAT(answered, ElementsAre(false, false, true, true, true, true));
}

TEST(RunTimes, AnUnseenShapeIsScaledFromItsOwnModelAlone) {
  RunTimes times;
  times.record({"a", 1, 100}, 2, 4, Seconds(2));
  EXPECT_EQ(times.estimate({"a", 1, 100}, 4).usual, Seconds(1));
  EXPECT_EQ(times.estimate({"a", 2, 300}, 2).usual, Seconds(6));
  EXPECT_EQ(times.estimate({"a", 2, 300}, 2).least, Seconds(1));
  EXPECT_EQ(times.estimate({"b", 1, 100}, 4).usual, Seconds(0));

  for (int run = 0; run < 5; ++run) times.record({"a", 1, 100}, 1, 4, Seconds(3));
  EXPECT_EQ(times.estimate({"a", 1, 100}, 4).least, Seconds(3));
}

}  // namespace
}  // namespace boxcar
