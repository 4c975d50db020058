#pragma once

#include <functional>
#include <vector>

#include "engine/runtime/arena.h"
#include "engine/runtime/compiled_model.h"
#include "engine/runtime/profiler.h"

namespace boxcar {

/// Fills a graph input in place, in the layout that the view states.
using WriteInput = std::function<void(const TensorView&)>;

/// Runs one of the model's plans in `arena`, and returns plain copies of the outputs.
std::vector<Tensor> execute(const CompiledModel& model, const Plan& plan,
                            const std::vector<WriteInput>& inputs, Arena& arena,
                            Profiler* profiler = nullptr);

}  // namespace boxcar
