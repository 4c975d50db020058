#include "tests/cuda/emulation/emulated_gpu.h"

namespace boxcar {

extern "C" OpenCuda boxcar_open_cuda;

std::shared_ptr<const Device> emulated_gpu(Precision precision) {
  std::shared_ptr<const Device> device;
  boxcar_open_cuda(BOXCAR_VERSION, 0, precision, &device);
  return device;
}

}  // namespace boxcar
