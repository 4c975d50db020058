#include "server/pipeline/worker.h"

#include <gtest/gtest.h>

#include <thread>

#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

TEST(Worker, ItRunsOnTheCpusOfItsLeaseAlone) {
  const std::vector<int> cpus = allowed_cpus();
  if (cpus.size() < 2) GTEST_SKIP() << "there is only one CPU";
  std::thread([&] {
    Worker worker;
    worker.move_to({0, {1}}, cpus);
    EXPECT_EQ(allowed_cpus(), std::vector{cpus[1]});
    worker.move_to({0, {0, 1}}, cpus);
    EXPECT_EQ(allowed_cpus(), (std::vector{cpus[0], cpus[1]}));
  }).join();
}

TEST(Worker, WithOnlyAShareOfTheMachineItIsLeftToTheKernel) {
  const std::vector<int> all = allowed_cpus();
  const int count = static_cast<int>(all.size());
  EXPECT_EQ(cpus_to_lend(count).size(), all.size());
  EXPECT_TRUE(cpus_to_lend(count + 1).empty());
  Worker().move_to({0, {0}}, cpus_to_lend(count - 1));
  EXPECT_EQ(allowed_cpus(), all);
}

}  // namespace
}  // namespace boxcar
