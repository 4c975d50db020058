#pragma once

#include <memory>
#include <string>

#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

/// The server's Prometheus metrics. No label's value comes from a client, so the number of series
/// is bounded. Thread-safe.
class Metrics {
 public:
  explicit Metrics(const std::string& version);
  ~Metrics();

  /// Starts the model's series at zero, so that a rate over them sees the first request.
  void add_model(const Model& model);

  /// Hooks for a pipeline, which must stop before this is destroyed.
  PipelineObserver observer();

  /// Counts a request that a protocol refused before the pipeline saw it. `model` is a loaded
  /// model's name, or empty.
  void count_refusal(const std::string& model, Code code);

  /// Everything, in Prometheus's text format.
  std::string scrape(const SchedulerGauges& scheduler);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
