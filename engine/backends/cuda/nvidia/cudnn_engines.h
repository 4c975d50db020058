#pragma once

#include "engine/backends/cuda/nvidia/cudnn_descriptor.h"

namespace boxcar::cuda {

/// The configurations that a heuristic suggests, best first, less those that round more than
/// `precision` does or that vary from run to run. Those for the tensor cores go before the rest. It
/// finalizes the heuristic.
std::vector<Descriptor> fit_configs(const Descriptor& heuristic, Precision precision);

bool uses_tensor_cores(const Descriptor& config);

}  // namespace boxcar::cuda
