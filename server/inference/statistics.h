#pragma once

#include <map>
#include <mutex>
#include <string>

#include "server/pipeline/model.h"
#include "server/pipeline/request.h"

namespace inference {
class ModelStatistics;
}

namespace boxcar {

/// Triton's counts and times for each model's name, since the server started. Thread-safe.
class Statistics {
 public:
  void count_reply(const Reply& reply);
  void count_batch(const std::string& model);

  void report(const Model& model, inference::ModelStatistics& report) const;

 private:
  struct Totals {
    uint64_t successes = 0;
    uint64_t failures = 0;
    uint64_t rows = 0;
    uint64_t batches = 0;
    uint64_t last_ms = 0;
    Timings succeeding;
    Seconds failing{0};
  };

  mutable std::mutex mutex_;
  std::map<std::string, Totals> totals_;
};

}  // namespace boxcar
