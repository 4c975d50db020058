#include "server/pipeline/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace boxcar {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<std::string> read_lines(const fs::path& file) {
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool lists(const std::string& list, const std::string& item) {
  const std::vector<std::string> items = split(list, ',');
  return std::find(items.begin(), items.end(), item) != items.end();
}

/// The file's number at `index`, or 0 for the ways of saying "no limit": "max", -1, or no file.
double read_number(const fs::path& file, int index = 0) {
  std::ifstream stream(file);
  double number = 0;
  for (int i = 0; i <= index; ++i) stream >> number;
  return stream && number > 0 ? number : 0;
}

/// The process's group in the hierarchy of a v1 controller, or with "", in the v2 hierarchy.
std::optional<fs::path> own_group(const fs::path& root, const std::string& controller) {
  for (const std::string& line : read_lines(root / "proc/self/cgroup")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (controller.empty() ? controllers.empty() : lists(controllers, controller)) {
      return line.substr(second + 1);
    }
  }
  return std::nullopt;
}

/// The folders of that group and of those above it, as far as they are mounted.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  const std::optional<fs::path> group = own_group(root, controller);
  if (!group) return folders;
  for (const std::string& line : read_lines(root / "proc/self/mountinfo")) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !lists(fields.back(), controller)) {
      continue;
    }
    folders.push_back(root / fs::path(fields[4]).relative_path());
    // A container often has just its own group mounted, and knows it by the host's longer name.
    for (const fs::path& name : group->lexically_relative(fields[3])) {
      if (name == "." || name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
size_t physical_bytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes(); }

// One set holds 1,024 CPUs, and the kernel refuses a mask that is too short.
using CpuMask = std::array<cpu_set_t, 8>;

}  // namespace

ContainerLimits read_container_limits(const fs::path& root) {
  ContainerLimits limits;
  const auto limit_cpus = [&](double quota, double period) {
    if (quota == 0 || period == 0) return;
    limits.cpus = std::min(quota / period, limits.cpus.value_or(HUGE_VAL));
  };
  const auto limit_memory = [&](double bytes) {
    constexpr double kUnlimited = 0x1p62;  // v1 has no word for it, and gives nearly 2^63.
    if (bytes == 0 || bytes >= kUnlimited) return;
    limits.memory = std::min(static_cast<size_t>(bytes), limits.memory.value_or(~size_t{0}));
  };

  for (const fs::path& folder : group_folders(root, "")) {
    limit_cpus(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
    limit_memory(read_number(folder / "memory.max"));
    limit_memory(read_number(folder / "memory.high"));
  }
  for (const fs::path& folder : group_folders(root, "cpu")) {
    limit_cpus(read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us"));
  }
  for (const fs::path& folder : group_folders(root, "memory")) {
    limit_memory(read_number(folder / "memory.limit_in_bytes"));
  }
  return limits;
}

int available_cores(const ContainerLimits& limits) {
  const size_t allowed = allowed_cpus().size();
  const double cores = allowed > 0 ? allowed : std::max(std::thread::hardware_concurrency(), 1U);
  // Rounded up, or part of the quota could never be used.
  return static_cast<int>(std::min(cores, std::ceil(limits.cpus.value_or(cores))));
}

std::vector<int> allowed_cpus() {
  CpuMask mask{};
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < static_cast<int>(mask.size()) * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> neighbours_together(std::vector<int> cpus, const fs::path& root) {
  std::map<int, std::array<double, 3>> places;
  for (const int cpu : cpus) {
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    // A list's first CPU stands for all in it.
    places[cpu] = {read_number(folder / "topology/physical_package_id"),
                   read_number(folder / "cache/index3/shared_cpu_list"),
                   read_number(folder / "topology/thread_siblings_list")};
  }
  std::stable_sort(cpus.begin(), cpus.end(), [&](int a, int b) { return places[a] < places[b]; });
  return cpus;
}

void run_only_on(const std::vector<int>& cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

size_t memory_budget(const ContainerLimits& limits, size_t physical, size_t resident) {
  const bool limited = limits.memory && *limits.memory < physical;
  const size_t limit = limited ? *limits.memory : physical;
  const size_t left = limit - std::min(limit, resident);
  // The rest of a container's memory is for network buffers and the allocator's slack. A machine
  // with no limit is shared with other programs too.
  return limited ? left / 4 * 3 : left / 2;
}

size_t resident_bytes() {
  return static_cast<size_t>(read_number("/proc/self/statm", 1)) * page_bytes();
}

size_t default_memory_budget(size_t resident) {
  return memory_budget(read_container_limits(), physical_bytes(), resident);
}

size_t memory_left() {
  const size_t limit =
      std::min(read_container_limits().memory.value_or(~size_t{0}), physical_bytes());
  return limit - std::min(limit, resident_bytes());
}

}  // namespace boxcar
