#pragma once

#include "server/pipeline/stages.h"

// A request of plain tensors has no image stages: it is admitted, and run.

namespace boxcar {

JobSpec job_for(const Model& model, const std::vector<Tensor>& inputs, const Resources& resources);

JobSpec admit_tensors(Task& task, const PipelineOptions& limits, const Resources& resources);

/// Runs requests that share a model and their shapes as one.
void run_tensor_batch(std::span<Task* const> tasks, const PipelineOptions& limits, Arena& arena,
                      const Lease& lease);

}  // namespace boxcar
