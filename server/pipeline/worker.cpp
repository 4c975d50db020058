#include "server/pipeline/worker.h"

#include <condition_variable>
#include <mutex>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

/// OMP_THREAD_LIMIT can make a team smaller than was asked for, and the rest then never come.
constexpr Seconds kLongestRollCall{0.02};

/// Threads take pieces as they come free, so each holds on to its first until all have one.
template <class Body>
void on_each_thread(int threads, const Body& body) {
  const ThreadScope scope(threads);
  const TimePoint until = after(steady_now(), kLongestRollCall);
  std::mutex mutex;
  std::condition_variable all_here;
  int absent = ThreadScope::threads();
  parallel_for(ThreadScope::threads(), [&](int64_t, int) {
    body();
    std::unique_lock lock(mutex);
    if (--absent == 0) all_here.notify_all();
    all_here.wait_until(lock, until, [&] { return absent == 0; });
  });
}

}  // namespace

std::vector<int> cpus_to_lend(int cores) {
  const std::vector<int> cpus = allowed_cpus();
  return std::ssize(cpus) == cores ? neighbours_together(cpus) : std::vector<int>();
}

void Worker::move_to(const Lease& lease, std::span<const int> cpus) {
  if (cpus.empty() || lease.cores == cores_) return;
  cores_ = lease.cores;
  std::vector<int> own;
  own.reserve(cores_.size());
  for (const int core : cores_) own.push_back(cpus[core]);
  run_only_on(own);  // First, since any threads that the team gains start where this one is.
  on_each_thread(lease.threads(), [&] { run_only_on(own); });
}

}  // namespace boxcar
