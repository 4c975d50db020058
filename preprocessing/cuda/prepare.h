#pragma once

#include "engine/backends/cuda/cuda_queue.h"
#include "preprocessing/device/image.h"
#include "preprocessing/recipe/recipe.h"

namespace boxcar::cuda {

/// As Device::prepare. The pixels and the filters go up in one copy, and nothing waits for it.
void prepare_image(const Recipe& recipe, const Image& image, CudaQueue& queue,
                   const TensorView& input);

}  // namespace boxcar::cuda
