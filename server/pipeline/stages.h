#pragma once

#include <span>
#include <vector>

#include "engine/batching/job.h"
#include "preprocessing/device/image.h"
#include "preprocessing/recipe/recipe.h"
#include "server/pipeline/class_filter.h"
#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

/// One request on its way. Each stage below fills in what the next one needs.
struct Task {
  Request request;
  ModelHandle model;

  ClassFilter classes;
  Recipe recipe;
  Image image;
  std::vector<Detection> found;  ///< In pixels of the network's input.

  // In place of those, for plain tensors.
  std::vector<Tensor> inputs;

  Reply reply;
};

/// What running an image takes, apart from the image itself.
JobSpec job_for(const Model& model, const Recipe& recipe, const Resources& resources);

/// Checks the request and works out its recipe, from the image's header alone. Returns what the
/// scheduler needs to know.
JobSpec admit(Task& task, const PipelineOptions& limits, const Resources& resources);

/// Plans the task's shape on each GPU, for batches of up to `largest_batch`. It is for the core
/// that prepares the task, so that a new shape holds up neither the network nor a worker. Fails if
/// the image could never fit.
void set_up_gpus(const Task& task, int largest_batch);

void decode(Task& task);

/// Resizes images that share a model and a padded size into one batch, and runs it.
void run_batch(std::span<Task* const> tasks, Arena& arena, int threads, int worker = 0);

/// Labels the detections, and brings them back to the original's pixels.
void map_back(Task& task);

}  // namespace boxcar
