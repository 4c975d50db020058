#include "server/pipeline/machine.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>

#include "engine/base/text.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr size_t kGiB = size_t{1} << 30U;
constexpr const char* kV2Mount = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

class Container : public testing::Test {
 protected:
  void write(const std::string& file, const std::string& text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }
  void TearDown() override { fs::remove_all(root); }

  const fs::path root = fs::path(testing::TempDir()) / ("cgroups-" + std::to_string(getpid()));
};

TEST_F(Container, V2TakesTheTightestLimitOfTheGroupAndThoseAboveIt) {
  write("proc/self/cgroup", "0::/pods/one\n");
  write("proc/self/mountinfo", kV2Mount);
  write("sys/fs/cgroup/pods/cpu.max", "150000 100000\n");
  write("sys/fs/cgroup/pods/memory.max", "4294967296\n");
  write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pods/one/memory.max", "1073741824\n");
  write("sys/fs/cgroup/pods/one/memory.high", "max\n");
  write("sys/fs/cgroup/pods/two/cpu.max", "1000 100000\n");
  const ContainerLimits limits = read_container_limits(root);
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory, kGiB);
}

TEST_F(Container, V1IsFoundWhereOnlyTheContainersOwnGroupIsMounted) {
  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n0::/\n");
  write("proc/self/mountinfo",
        "40 36 0:33 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "41 36 0:34 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2147483648\n");
  const ContainerLimits limits = read_container_limits(root);
  EXPECT_EQ(limits.cpus, 4);
  EXPECT_EQ(limits.memory, 2 * kGiB);

  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_FALSE(read_container_limits(root).cpus);
  EXPECT_FALSE(read_container_limits(root).memory);
}

TEST_F(Container, MissingOrGarbledFilesAreNoLimit) {
  EXPECT_FALSE(read_container_limits(root).cpus);
  write("proc/self/cgroup", "nonsense\n0::/\n");
  write("proc/self/mountinfo", std::string("short line\n") + kV2Mount);
  write("sys/fs/cgroup/cpu.max", "100000\n");
  write("sys/fs/cgroup/memory.max", "");
  EXPECT_FALSE(read_container_limits(root).cpus);
  EXPECT_FALSE(read_container_limits(root).memory);
}

TEST_F(Container, CpusThatShareACoreOrACacheBecomeNeighbours) {
  // Two packages numbered in turn, and each core's second thread four further on.
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = cat("sys/devices/system/cpu/cpu", cpu);
    write(folder + "/topology/physical_package_id", cat(cpu % 2, "\n"));
    write(folder + "/topology/thread_siblings_list", cat(cpu % 4, ",", cpu % 4 + 4, "\n"));
  }
  EXPECT_EQ(neighbours_together({0, 1, 2, 3, 4, 5, 6, 7}, root),
            (std::vector{0, 4, 2, 6, 1, 5, 3, 7}));

  write("sys/devices/system/cpu/cpu2/cache/index3/shared_cpu_list", "2-3\n");
  write("sys/devices/system/cpu/cpu4/cache/index3/shared_cpu_list", "4-5\n");
  EXPECT_EQ(neighbours_together({0, 2, 4}, root), (std::vector{0, 2, 4}));
  EXPECT_EQ(neighbours_together({20, 21, 22}, root), (std::vector{20, 21, 22}));
}

TEST(AvailableCores, AQuotaIsRoundedUpAndNeverAddsCores) {
  const int all = available_cores({});
  EXPECT_EQ(available_cores({.cpus = 0.1}), 1);
  EXPECT_EQ(available_cores({.cpus = 1.5}), std::min(all, 2));
  EXPECT_EQ(available_cores({.cpus = 1e6}), all);
}

TEST(AvailableCores, TheyFollowTheCpuset) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cores({}), 1);
  }).join();
}

TEST(MemoryBudget, ItIsAShareOfWhatTheWeightsLeaveOfTheLimit) {
  EXPECT_EQ(memory_budget({.memory = 5 * kGiB}, 65 * kGiB, kGiB), 3 * kGiB);
  EXPECT_EQ(memory_budget({}, 65 * kGiB, kGiB), 32 * kGiB);
  EXPECT_EQ(memory_budget({.memory = 100 * kGiB}, 65 * kGiB, kGiB), 32 * kGiB);
  EXPECT_EQ(memory_budget({.memory = kGiB}, 65 * kGiB, 2 * kGiB), 0);
}

}  // namespace
}  // namespace boxcar
