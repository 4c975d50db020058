#pragma once

#include "engine/graph/inference.h"
#include "engine/runtime/plan.h"

namespace boxcar {

/// The memory that a value is in: `offset` bytes into that of `whole`, which may be the value.
struct Home {
  ValueId whole = 0;
  size_t offset = 0;
};

/// Lets the inputs of each Concat lie within its result, and the results of each Split or Slice
/// within its input, wherever all the steps that touch them can take that. Those three then copy
/// only what is left. It sets the plan's `part_strides`, and returns each value's home.
std::vector<Home> place_parts(const Graph& graph, const std::vector<Known>& values, Plan& plan);

}  // namespace boxcar
