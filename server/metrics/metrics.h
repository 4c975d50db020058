#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/cameras/camera_counts.h"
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
  /// Its counters stay.
  void remove_model(const std::string& name);

  /// Each scrape asks `counts` for the cameras' figures.
  void follow_cameras(std::function<std::vector<CameraCounts>()> counts);

  void count_reply(const Reply& reply);
  void count_batch(const std::string& model, int size);
  void count_load(const std::string& model, bool succeeded);

  /// Everything, in Prometheus's text format.
  std::string scrape(const SchedulerGauges& scheduler, std::optional<double> tls_expiry);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
