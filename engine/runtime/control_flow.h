#pragma once

#include "engine/runtime/graph_run.h"

namespace boxcar {

/// Runs an If or a Loop, and returns plain copies of its outputs.
std::vector<Tensor> run_subgraphs(const Op& op, std::span<const CompiledModel::Subgraph> graphs,
                                  std::span<const TensorView> inputs, RunState& state);

}  // namespace boxcar
