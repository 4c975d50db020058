#include "engine/graph/op.h"

namespace boxcar {

const char* name_of(const Op& op) {
  if (const auto* activate = std::get_if<Activate>(&op)) return to_string(activate->activation);
  return std::visit([](const auto& known) { return known.kName; }, op);
}

Types infer(const Op& op, const Types& inputs) {
  return std::visit([&](const auto& known) { return known.infer(inputs); }, op);
}

Activation* fused_activation(Op& op) {
  if (auto* conv = std::get_if<Conv>(&op)) return &conv->activation;
  if (auto* linear = std::get_if<Linear>(&op)) return &linear->activation;
  if (auto* head = std::get_if<RoiLinear>(&op)) return &head->activation;
  if (auto* pair = std::get_if<ExpandedDepthwise>(&op)) return &pair->activation;
  return nullptr;
}

const Activation* fused_activation(const Op& op) { return fused_activation(const_cast<Op&>(op)); }

bool is_parameter(const Op& op, size_t input) {
  if (std::holds_alternative<ExpandedDepthwise>(op)) return input != kInput;
  return fused_activation(op) != nullptr && (input == kWeight || input == kBias);
}

double multiply_adds(const Op& op, const Types& inputs, const Types& outputs) {
  if (std::holds_alternative<ExpandedDepthwise>(op)) {
    const int64_t channels = outputs[0].shape[1];
    const int64_t taps = inputs[ExpandedDepthwise::kDepthwiseWeight].elements() / channels;
    return static_cast<double>(inputs[kInput].elements() * channels + outputs[0].elements() * taps);
  }
  int64_t per_result = 0;
  if (fused_activation(op) != nullptr) {
    per_result = inputs[kWeight].elements() / inputs[kWeight].shape[0];
  } else if (std::holds_alternative<Attention>(op)) {
    per_result = 2 * inputs[1].shape[1];
  }
  return static_cast<double>(outputs[0].elements()) * static_cast<double>(per_result);
}

}  // namespace boxcar
