#pragma once

#include "preprocessing/device/device.h"

namespace boxcar {

/// Loads the CUDA backend: libboxcar_cuda.so beside the program, or what BOXCAR_CUDA_LIBRARY names.
std::shared_ptr<const Device> open_gpu(int index, Precision precision);

}  // namespace boxcar
