#pragma once

#include <memory>

#include "engine/backends/backend.h"
#include "engine/backends/cuda/runtime/gpu.h"

namespace boxcar {

/// Layers multiply in `precision`, and store in it what only later layers read.
std::shared_ptr<const Backend> make_cuda_backend(cuda::Gpu& gpu, Precision precision);

}  // namespace boxcar
