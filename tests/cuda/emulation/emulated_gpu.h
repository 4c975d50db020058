#pragma once

#include "preprocessing/device/device.h"

namespace boxcar {

/// For a test that links the emulated library.
std::shared_ptr<const Device> emulated_gpu(Precision precision = Precision::kF32);

}  // namespace boxcar
