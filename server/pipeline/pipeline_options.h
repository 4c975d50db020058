#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "engine/batching/scheduler_options.h"
#include "server/pipeline/request.h"

namespace boxcar {

struct PipelineOptions {
  BatchingOptions batching;
  /// Cores for decoding and running together; 0 is all that the process may use.
  int threads = 0;

  size_t max_image_bytes = size_t{64} << 20U;
  int64_t max_image_pixels = 128'000'000;
  int64_t max_tiles = 4096;  ///< Of one image.
  /// Of one request's plain tensors together, and of its outputs.
  size_t max_tensor_bytes = size_t{64} << 20U;
  /// For requests and the workers' arenas, on top of the weights; 0 follows the container's limit.
  size_t max_memory = 0;

  /// Whether start() warms each model up, so that the first request is as quick as the rest.
  bool warm_up = true;
};

/// Hooks for metrics and logs. Each may be empty. They are called from several threads at once,
/// must be quick and must not throw. They do not see the warm-up.
struct PipelineObserver {
  /// Once for each request, failed ones too, just before its callback.
  std::function<void(const Reply&)> on_reply;
  /// Once for each batch that has run, before its replies.
  std::function<void(const std::string& model, int size)> on_batch;
  /// When a name gets a model, or with null, loses it.
  std::function<void(const std::string& name, const Model*)> on_model;
};

}  // namespace boxcar
