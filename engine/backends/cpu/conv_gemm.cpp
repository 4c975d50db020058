#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm.h"

namespace boxcar::cpu {
namespace {

/// Whether the windows, in order, are the input as it lies: single pixels, or whole images.
bool input_is_matrix(const Window& window, const Shape& input, const Shape& filter) {
  const bool pointwise = filter[2] == 1 && filter[3] == 1 && window.stride == 1;
  return window.pad == 0 && (pointwise || (filter[2] == input[2] && filter[3] == input[3]));
}

}  // namespace

Kernel make_gemm_conv(const Conv& op, const Site& site) {
  return [window = op.window, gemm = Gemm(site)](const Signature& signature) {
    const bool direct =
        input_is_matrix(window, signature.inputs[kInput].shape, signature.inputs[kWeight].shape);
    if (direct) return gemm.step(signature);
    return gemm.step(signature, window);
  };
}

}  // namespace boxcar::cpu
