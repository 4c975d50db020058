#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm.h"

namespace boxcar::cpu {

std::optional<Window> window_to_gather(const Op& layer, const Signature& signature) {
  const auto* conv = std::get_if<Conv>(&layer);
  if (conv == nullptr) return std::nullopt;
  // Single pixels, or whole images, are in order already.
  const Shape& input = signature.inputs[kInput].shape;
  const Shape& filter = signature.inputs[kWeight].shape;
  const bool pointwise = filter[2] == 1 && filter[3] == 1 && conv->window.stride == 1;
  const bool whole = filter[2] == input[2] && filter[3] == input[3];
  if (conv->window.pad == 0 && (pointwise || whole)) return std::nullopt;
  return conv->window;
}

Kernel make_gemm_layer(const Site& site) {
  return [op = site.node.op, gemm = Gemm(site)](const Signature& signature) {
    return gemm.step(signature, window_to_gather(op, signature));
  };
}

}  // namespace boxcar::cpu
