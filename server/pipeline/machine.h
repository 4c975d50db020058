#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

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

/// A budget for requests and arenas, given what the process already holds.
size_t memory_budget(const ContainerLimits& limits, size_t physical, size_t resident);

/// The same, for this process now.
size_t default_memory_budget();

}  // namespace boxcar
