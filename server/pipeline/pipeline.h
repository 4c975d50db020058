#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// The way from an image's bytes to its boxes, which every protocol and command shares.
/// Thread-safe.
///
/// It can be made before the models are loaded, so that a server can open its ports first. Before
/// start() has returned and after close(), requests fail with kUnavailable.
class Pipeline {
 public:
  using Callback = std::function<void(Reply)>;

  explicit Pipeline(const PipelineOptions& options = {}, PipelineObserver observer = {});
  ~Pipeline();  ///< Calls stop().

  /// Starts the workers and warms up the models, which share a device. Call it once. It returns
  /// early, leaving the pipeline closed, if another thread calls close() or stop().
  void start(std::vector<ModelHandle> models);

  /// Checks the request and the image's header, and queues it; never waits and never throws.
  ///
  /// `done` is called exactly once, with no lock held: before submit() returns if the request is
  /// refused, and otherwise on one of the pipeline's threads, never from inside request_stop(). It
  /// must be quick and must not throw. It may submit, but not call detect(), drain() or stop().
  void submit(Request request, Callback done);

  /// Submits and waits.
  Reply detect(Request request);

  /// Refuses new requests. Those already accepted go on.
  void close();
  /// Closes, and waits until every callback has returned. False if `until` came first.
  bool drain(TimePoint until = kNoDeadline);
  /// Closes, fails what is queued with kUnavailable, and waits for the running batches, which
  /// cannot be interrupted. No callback is running once it returns.
  void stop();

  /// Whether requests are being accepted.
  bool ready() const;
  /// In the order given to start(); none before that.
  std::vector<ModelHandle> models() const;
  /// The model that a request with this `model` would get. Fails as that request would.
  ModelHandle find_model(std::string_view name) const;

  const PipelineOptions& options() const;
  /// All zero before start().
  SchedulerGauges gauges() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
