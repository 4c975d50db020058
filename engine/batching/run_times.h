#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "engine/batching/job.h"

namespace boxcar {

/// Learns from each model's latest batches how long a job takes. Not thread-safe.
class RunTimes {
 public:
  /// For one job. Both are zero for a model that has not run yet.
  struct Estimate {
    Seconds usual{0};  ///< A median, so that one slow run does not move it.
    Seconds least{0};  ///< There is no sign that it can be done sooner.
  };

  void record(const JobSpec& spec, int jobs, int threads, Seconds time);
  Estimate estimate(const JobSpec& spec, int threads) const;
  void forget(const std::string& model) { models_.erase(model); }

  /// Call this when an idle scheduler is about to refuse a job as too slow. Refused jobs teach
  /// nothing, so a wrong estimate could stand for ever; now and then this says to run one anyway.
  bool due_for_trial(const std::string& model, TimePoint now);

 private:
  struct Sample {
    uint64_t shape = 0;
    double size = 1;
    int threads = 1;
    Seconds per_job{0};
  };
  struct History {
    std::deque<Sample> samples;  ///< Newest first.
    std::optional<TimePoint> refusing_since;
  };

  std::map<std::string, History> models_;
};

}  // namespace boxcar
