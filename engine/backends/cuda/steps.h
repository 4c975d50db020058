#pragma once

#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// Ways to put steps together.

namespace boxcar::cuda {

/// Makes room in the step's scratch, and returns where.
size_t add_scratch(Step& step, size_t bytes);

/// For a step that was prepared for inputs of the `wanted` types. Any that is given as another goes
/// through scratch, as CudaQueue::convert has it.
Step converting(const Types& given, const Types& wanted, Step step);

/// Downloads the inputs, runs the reference kernel, and uploads the results.
Step host_step(const Op& op);

}  // namespace boxcar::cuda
