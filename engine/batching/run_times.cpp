#include "engine/batching/run_times.h"

#include <algorithm>
#include <array>

namespace boxcar {
namespace {

constexpr size_t kSamplesKept = 64;
// Enough to outvote two outliers, and few enough to follow a machine that has become slower.
constexpr size_t kSamplesUsed = 5;
constexpr Seconds kBetweenTrials{2};

}  // namespace

void RunTimes::record(const JobSpec& spec, int jobs, int threads, Seconds time) {
  History& history = models_[spec.model];
  history.samples.push_front({spec.shape, spec.size, threads, time / jobs});
  if (history.samples.size() > kSamplesKept) history.samples.pop_back();
  history.refusing_since.reset();
}

RunTimes::Estimate RunTimes::estimate(const JobSpec& spec, int threads) const {
  const auto found = models_.find(spec.model);
  if (found == models_.end() || found->second.samples.empty()) return {};

  const auto likeness = [&](const Sample& sample) {
    return (sample.shape == spec.shape ? 2 : 0) + (sample.threads == threads ? 1 : 0);
  };
  int best = 0;
  for (const Sample& sample : found->second.samples) best = std::max(best, likeness(sample));

  std::array<Seconds, kSamplesUsed> times{};
  size_t count = 0;
  Seconds least = Seconds::max();
  for (const Sample& sample : found->second.samples) {
    if (likeness(sample) != best) continue;
    const double for_size = spec.size / sample.size;
    const double for_threads = static_cast<double>(sample.threads) / threads;
    times[count++] = sample.per_job * for_size * for_threads;
    // Part of a run may not grow with the size, or gain from more cores.
    least = std::min(least, sample.per_job * std::min(for_size, 1.0) * std::min(for_threads, 1.0));
    if (count == kSamplesUsed) break;
  }
  const size_t middle = (count - 1) / 2;
  std::nth_element(times.begin(), times.begin() + middle, times.begin() + count);
  return {times[middle], least};
}

bool RunTimes::due_for_trial(const std::string& model, TimePoint now) {
  std::optional<TimePoint>& since = models_[model].refusing_since;
  if (!since) since = now;
  if (now - *since < kBetweenTrials) return false;
  since.reset();
  return true;
}

}  // namespace boxcar
