#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

namespace boxcar {

/// The tightest limits that this process's control group or any above it sets, in v1 or v2.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<size_t> memory;
};

/// Reads /proc and the cgroup mounts under `root`. What is missing or unreadable is no limit.
ContainerLimits read_container_limits(const std::filesystem::path& root = "/");

/// The cores that this process may run on (a cpuset, or taskset), cut to its CPU quota.
int available_cores(const ContainerLimits& limits = read_container_limits());

/// The CPUs that this thread may run on, in the kernel's numbers.
std::vector<int> allowed_cpus();

/// `cpus` in an order that puts together those of one package, one last-level cache and one core,
/// by /sys under `root`.
std::vector<int> neighbours_together(std::vector<int> cpus,
                                     const std::filesystem::path& root = "/");

/// Has this thread run on `cpus` only. If the kernel refuses, the thread stays as it was.
void run_only_on(const std::vector<int>& cpus);

/// A budget for requests and arenas, given what the process already holds.
size_t memory_budget(const ContainerLimits& limits, size_t physical, size_t resident);

/// What this process holds now.
size_t resident_bytes();

/// The same budget, on this machine.
size_t default_memory_budget(size_t resident = resident_bytes());

/// What this process can still take before it meets its limit or the machine's.
size_t memory_left();

}  // namespace boxcar
