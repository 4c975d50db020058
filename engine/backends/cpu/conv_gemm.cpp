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

std::function<bool(const Part&)> layer_takes_part(const Signature& signature,
                                                  const std::optional<Window>& window) {
  // Without a window, a filter of several taps reads each image as one unbroken row.
  const TensorType& filter = signature.inputs[kWeight];
  const bool reads_pixels = window || filter.elements() == filter.shape[0] * filter.shape[1];
  return [reads_pixels](const Part& part) {
    return takes_channels(part) && (part.is_output || part.index != kInput || reads_pixels) &&
           (part.is_output || part.index == kInput || part.index == kResidual);
  };
}

Kernel make_gemm_layer(const Site& site) {
  return [op = site.node.op, gemm = Gemm(site)](const Signature& signature) {
    return gemm.step(signature, window_to_gather(op, signature));
  };
}

}  // namespace boxcar::cpu
