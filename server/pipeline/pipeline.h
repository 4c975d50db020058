#pragma once

#include <functional>
#include <future>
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
/// open() and after close(), requests fail with kUnavailable.
class Pipeline {
 public:
  using Callback = std::function<void(Reply)>;

  explicit Pipeline(const PipelineOptions& options = {}, PipelineObserver observer = {});
  ~Pipeline();  ///< Calls stop().

  /// Starts the workers and warms up the models, which are on `devices`. Call it once. It returns
  /// early if another thread calls close() or stop().
  void prepare(const std::vector<DeviceHandle>& devices, const std::vector<ModelHandle>& models);
  /// Starts taking requests, unless it has been closed.
  void open();
  /// Both of those, for one model or more.
  void start(const std::vector<ModelHandle>& models);

  // These three are for one thread at a time, after prepare().

  /// Warms a model up, and then gives it the requests for its name. Returns the one that had them,
  /// if any, on which the requests that are under way finish.
  ModelHandle serve(const ModelHandle& model);
  /// Likewise, with none to follow it.
  ModelHandle withdraw(std::string_view name);
  /// Frees and resets what one of those two returned, unless a request still has it.
  void retire(ModelHandle& model);

  /// Checks the request and the image's header, and queues it; never waits and never throws.
  ///
  /// `done` is called exactly once, with no lock held: inside submit() if it is refused at once,
  /// and otherwise on one of the pipeline's threads, never from inside request_stop(). It must be
  /// quick and must not throw. It may submit, but not call detect(), drain() or stop().
  void submit(Request request, Callback done);
  std::future<Reply> submit(Request request);

  /// The reply to a request that a protocol could not submit, which the observer sees too.
  Reply refuse(const Request& request, const Error& error) const;

  /// Holds so much of the memory budget until the result is dropped, which must be before the
  /// pipeline is. Fails with kResourceExhausted or kTooLarge, or before prepare(), kUnavailable.
  std::shared_ptr<void> reserve(size_t bytes);

  /// Submits and waits.
  Reply detect(Request request) { return submit(std::move(request)).get(); }

  /// Refuses new requests. Those already accepted go on.
  void close();
  /// Closes, and waits until every callback has returned. False if `until` came first.
  bool drain(TimePoint until = kNoDeadline);
  /// Closes, fails what is queued with kUnavailable, and waits for the running batches, which
  /// cannot be interrupted. No callback is running once it returns.
  void stop();

  /// Whether requests are being accepted.
  bool ready() const;
  /// In the order that their names first came.
  std::vector<ModelHandle> models() const;
  /// The model that a request with this `model` would get. Fails as that request would.
  ModelHandle find_model(std::string_view name, std::string_view version = {}) const;

  const PipelineOptions& options() const;
  /// All zero before prepare().
  SchedulerGauges gauges() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
