#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/batching/job.h"
#include "engine/formats/onnx/onnx_model.h"
#include "engine/models/detector.h"
#include "preprocessing/device/device.h"
#include "server/pipeline/class_filter.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

class Scheduler;

/// A request keeps its model alive through one of these.
using ModelHandle = std::shared_ptr<const Model>;

/// One request on its way. Each of its model's stages fills in what the next one needs.
struct Task {
  Request request;
  ModelHandle model;

  ClassFilter classes;
  Recipe recipe;
  Image image;
  std::vector<Tensor> inputs;  ///< In place of those three, for plain tensors.
  /// The same for all of the model's tasks that plan() would give the same answer. Empty if it has
  /// nothing to add.
  std::string plan_name;

  Reply reply;
};

/// What a batch runs with.
struct BatchContext {
  Arena& arena;
  const PipelineOptions& limits;
  int threads = 1;
  int worker = 0;
  size_t memory_budget = ~size_t{0};
};

/// What a model takes and gives, for a protocol to tell its clients.
struct ModelSignature {
  /// If so, it gives Detections, and has none of the rest.
  bool takes_images = false;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool joins_rows = false;  ///< Whether requests are batched along the first axis.
};

/// A model under a name, compiled for each of its devices: an ImageModel or a TensorModel.
/// Immutable and thread-safe.
class Model {
 public:
  virtual ~Model() = default;

  virtual const DetectorInfo& info() const = 0;
  virtual const ModelSignature& signature() const = 0;
  /// What follows its architecture in the log.
  virtual std::string summary() const = 0;

  // A request's stages, in their order.

  /// Checks the request, quickly enough for a network thread, and so plans nothing. Returns what
  /// the scheduler needs, but for the memory that only a plan tells.
  virtual JobSpec admit(Task& task, const PipelineOptions& limits,
                        const Resources& resources) const = 0;
  /// Plans the task's shape, and returns that memory. Fails if the model cannot take the shape.
  virtual MemoryNeeds plan(const Task& task, const PipelineOptions& limits,
                           const Resources& resources) const = 0;
  /// Plans the task's shape on each GPU, for batches of up to `largest_batch`. It is for the core
  /// that prepares the task, so that a new shape holds up neither the network nor a worker. Fails
  /// if the task could never fit.
  virtual void set_up_gpus(const Task& task, int largest_batch) const = 0;
  virtual void decode(Task& task) const = 0;
  /// Runs tasks of one JobSpec::shape as a batch, and fills in their replies.
  virtual void run(std::span<Task* const> tasks, const BatchContext& context) const = 0;

  /// Readies the workers on made-up inputs, and fails if the model cannot run. An error that real
  /// inputs might not meet is returned instead.
  virtual std::optional<Error> warm_up(Scheduler& scheduler, const Resources& resources) const = 0;

  /// The first. The others are GPUs of the same precision.
  const Device& device() const { return *devices.front(); }
  /// Such as "cuda:0,1".
  std::string device_names() const;
  /// Roughly what its weights take of the host's memory.
  size_t host_bytes() const;

  const std::string name;
  const int64_t version;
  /// The scheduler's name for it. No other has it, not even the same files loaded again.
  const std::string key;
  const std::vector<DeviceHandle> devices;
  const ModelBatching batching;

 protected:
  /// Fails on a wrong batching setting.
  Model(std::string name, int64_t version, std::vector<DeviceHandle> devices,
        const Settings& settings);

  /// Workers are dealt to the devices in turn.
  size_t device_of(int worker) const { return static_cast<size_t>(worker) % devices.size(); }
};

}  // namespace boxcar
