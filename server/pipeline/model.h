#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/batching/job.h"
#include "engine/models/detector.h"
#include "engine/models/onnx/tensor_graph.h"
#include "preprocessing/device/device.h"
#include "preprocessing/recipe/recipe_maker.h"

namespace boxcar {

/// A detector with its preprocessing, or a graph of plain tensors, under a name. Immutable and
/// thread-safe.
struct Model {
  /// These fail on a wrong preprocessing or batching setting.
  Model(std::string name, std::unique_ptr<const Detector> detector, DeviceHandle device,
        int64_t version = 1);
  Model(std::string name, std::unique_ptr<const TensorGraph> graph, DeviceHandle device,
        int64_t version = 1);

  const DetectorInfo& info() const { return detector ? detector->info() : graph->info(); }
  /// Roughly what its weights take of the host's memory.
  size_t host_bytes() const;

  /// Itself, then its replicas.
  std::vector<const Model*> copies() const;
  /// The one that a worker runs. Workers are dealt to the GPUs in turn.
  const Model& copy_for(int worker) const { return *copies()[worker % (replicas.size() + 1)]; }
  /// Such as "cuda:0,1".
  std::string device_names() const;

  std::string name;
  int64_t version;
  /// The scheduler's name for it. No other has it, not even the same files loaded again.
  std::string key;
  DeviceHandle device;
  std::unique_ptr<const Detector> detector;
  std::optional<RecipeMaker> recipes;  ///< With a detector.
  std::unique_ptr<const TensorGraph> graph;
  ModelBatching batching;
  /// The same model on each of the other GPUs.
  std::vector<std::shared_ptr<const Model>> replicas;
};

/// A request keeps its model alive through one of these.
using ModelHandle = std::shared_ptr<const Model>;

}  // namespace boxcar
