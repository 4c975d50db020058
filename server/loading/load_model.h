#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/models/checkpoint/checkpoint.h"
#include "server/loading/model_source.h"
#include "server/pipeline/image_model.h"

namespace boxcar {

/// What every command that loads a model is told.
struct ModelOptions {
  std::vector<std::string> overrides;  ///< --set's KEY=VALUE.
  bool strict = false;
  int threads = 0;  ///< 0 is all that the process may use. Copy it to PipelineOptions too.
  std::string device = "cpu";
  std::string precision = "auto";
  /// May be empty. Polled during downloads; once it is true, loading fails with kCancelled.
  std::function<bool()> cancelled;
};

/// Downloads and reads a model. Logs its progress and any warnings.
Checkpoint read_model(const ModelSource& source, const ModelOptions& options);

/// A model's files, and the devices that `options` name for it.
struct CheckpointAndDevices {
  /// Fails if there are several.
  const DeviceHandle& only_device() const;

  Checkpoint checkpoint;
  std::vector<DeviceHandle> devices;
};
/// As read_model(), but first fails on a device that cannot be used.
CheckpointAndDevices read_for_device(const ModelSource& source, const ModelOptions& options);

/// Compiles a model that has to be a detector.
ImageModelHandle compile_detector(const ModelSource& source, CheckpointAndDevices read,
                                  const ModelOptions& options);

/// Logs what was assumed about a model, and its warnings.
void log_assumptions_and_warnings(const Model& model);

/// Downloads, reads and compiles a model. Logs its progress, what was assumed, and any warnings.
ModelHandle load_model(const ModelSource& source, const ModelOptions& options);
/// The same, for a command that has no use for a graph of plain tensors.
ImageModelHandle load_detector(const ModelSource& source, const ModelOptions& options);

/// `options.threads`, with 0 worked out.
int thread_count(const ModelOptions& options);

/// A setting's YAML, cut after an item if it is a list or a map longer than `most`.
std::string abridge(std::string value, size_t most);

}  // namespace boxcar
