#include "engine/backends/cpu/kernels.h"

#include <algorithm>
#include <utility>

#include "engine/backends/reference/reference_backend.h"

namespace boxcar::cpu {

Kernel plain_kernel(const Op& op) {
  return [op](const Signature&) { return reference_step(op); };
}

Kernel channels_last_kernel(const Op& op, Kernel kernel) {
  return [op, kernel = std::move(kernel)](const Signature& signature) {
    const auto is_plain_map = [](const TensorType& type) {
      return type.rank() == 4 && type.layout != Layout::kChannelsLast;
    };
    const bool plain = std::any_of(signature.inputs.begin(), signature.inputs.end(), is_plain_map);
    return plain ? reference_step(op) : kernel(signature);
  };
}

Kernel fixed_kernel(Step step) {
  return [step = std::move(step)](const Signature&) { return step; };
}

}  // namespace boxcar::cpu
