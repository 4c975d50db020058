// Jobs that arrive before all their needs of memory are known.

#include "tests/engine/batching/simulation.h"

namespace boxcar {
namespace {

using Handle = Simulation::Handle;

Handle submit_unmeasured(Simulation& sim, JobSpec spec, const MemoryNeeds& more) {
  spec.is_measured = false;
  const Handle job = Simulation::job(std::move(spec));
  job->more = more;
  return sim.submit(job);
}

TEST(Measuring, AJobThatDoesNotFitHearsSoWhileEveryCoreIsBusy) {
  Simulation sim({}, {2, 100});
  occupy(sim, 10);
  const Handle fits = submit_unmeasured(sim, {.bytes = 10}, {20, 30});
  const Handle never = submit_unmeasured(sim, {.bytes = 10}, {.workspace = 91});
  const Handle not_now = submit_unmeasured(sim, {.bytes = 10}, {.workspace = 61});
  EXPECT_EQ(sim.planner.gauges().memory_reserved, 30);
  sim.run(0.01);
  EXPECT_EQ(never->error, Code::kTooLarge);
  EXPECT_EQ(not_now->error, Code::kResourceExhausted);
  EXPECT_EQ(sim.planner.gauges().memory_reserved, 30) << "all of the first one's bytes";
  sim.run();
  EXPECT_TRUE(fits->answered_in_time());
  EXPECT_FALSE(never->prepared || not_now->prepared);
  EXPECT_EQ(sim.planner.gauges().memory_reserved, 30) << "the first one's workspace";
}

TEST(Measuring, AJobKeepsItsTurnAndMayTakeTheMemoryOfALessUrgentOne) {
  Simulation sim({.max_batch_size = 1, .workers = 1}, {2, 100});
  occupy(sim);
  const Handle first = submit_unmeasured(sim, {.bytes = 10}, {.workspace = 50});
  const Handle second = sim.submit({.bytes = 10});
  const Handle least_urgent = sim.submit({.bytes = 60, .priority = 9});
  sim.run();
  EXPECT_EQ(least_urgent->error, Code::kResourceExhausted);
  ASSERT_TRUE(first->started && second->started);
  EXPECT_LT(first->started, second->started);
}

TEST(Measuring, AJobThatIsBeingMeasuredLeavesOnlyOnceThatHasEnded) {
  Simulation sim({.max_queue = 1});
  const Handle job = submit_unmeasured(sim, {.priority = 9}, {});
  EXPECT_TRUE(sim.submit({.priority = 1})->refused);
  sim.cancel(job);
  EXPECT_FALSE(job->ended);
  sim.run();
  EXPECT_EQ(job->error, Code::kCancelled);
}

}  // namespace
}  // namespace boxcar
