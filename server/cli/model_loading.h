#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/models/checkpoint/checkpoint.h"
#include "server/pipeline/model.h"
#include "server/repository/model_source.h"

namespace boxcar {

/// What every command that loads a model is told.
struct ModelOptions {
  std::vector<std::string> overrides;  ///< --set's KEY=VALUE.
  bool strict = false;
  bool takes_tensors = false;  ///< Whether the model may be a graph of plain tensors.
  int threads = 0;  ///< 0 is all that the process may use. Copy it to PipelineOptions too.
  std::string device = "cpu";
  std::string precision = "auto";
  /// May be empty. Polled during downloads; once it is true, loading fails with kCancelled.
  std::function<bool()> cancelled;
};

/// Downloads and reads a model. Logs its progress and any warnings.
Checkpoint read_model(const ModelSource& source, const ModelOptions& options);

/// A model's files, and the devices that `options` name for it.
struct PlacedModel {
  /// Fails if there are several.
  const DeviceHandle& only_device() const;

  Checkpoint checkpoint;
  std::vector<DeviceHandle> devices;
};
/// As read_model(), but first fails on a device that cannot be used.
PlacedModel read_for_device(const ModelSource& source, const ModelOptions& options);

/// Compiles a model that has to be a detector.
std::shared_ptr<Model> compile_detector(const ModelSource& source, Checkpoint checkpoint,
                                        const DeviceHandle& device, const ModelOptions& options);

/// Logs what was assumed about a model, and its warnings.
void log_doubts(const Model& model);

/// Downloads, reads and compiles a model. Logs its progress, what was assumed, and any warnings.
ModelHandle load_model(const ModelSource& source, const ModelOptions& options);

/// `options.threads`, with 0 worked out.
int thread_count(const ModelOptions& options);

/// A setting's YAML, cut after an item if it is a list or a map longer than `most`.
std::string abridge(std::string value, size_t most);

}  // namespace boxcar
