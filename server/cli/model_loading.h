#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/formats/checkpoint.h"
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
  std::string precision = "f32";
  /// May be empty. Polled during downloads; once it is true, loading fails with kCancelled.
  std::function<bool()> cancelled;
};

/// Downloads and reads a model. Logs its progress and any warnings.
Checkpoint read_model(const ModelSource& source, const ModelOptions& options);

/// Downloads, reads and compiles a model. Logs its progress, what was assumed, and any warnings.
ModelHandle load_model(const ModelSource& source, const ModelOptions& options);

/// `options.threads`, with 0 worked out.
int thread_count(const ModelOptions& options);

/// A setting's YAML, cut after an item if it is a list or a map longer than `most`.
std::string abridge(std::string value, size_t most);

}  // namespace boxcar
