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
  return nullptr;
}

const Activation* fused_activation(const Op& op) { return fused_activation(const_cast<Op&>(op)); }

double multiply_adds(const Op& op, const Types& inputs, const Types& outputs) {
  int64_t per_result = 0;
  if (fused_activation(op) != nullptr) {
    per_result = inputs[kWeight].elements() / inputs[kWeight].shape[0];
  } else if (std::holds_alternative<Attention>(op)) {
    per_result = 2 * inputs[1].shape[1];
  }
  return static_cast<double>(outputs[0].elements()) * static_cast<double>(per_result);
}

}  // namespace boxcar
