#include "engine/graph/op.h"

#include "engine/base/error.h"

namespace boxcar {

const char* name_of(const Op& op) {
  const auto name = [](const auto& known) {
    if constexpr (requires { known.name(); }) return known.name();
    return known.kName;
  };
  return std::visit(name, op);
}

Types infer(const Op& op, Inputs inputs) {
  Types types;
  types.reserve(inputs.size());
  for (const TensorView& input : inputs) types.push_back(input.type);
  const auto rule = [&](const auto& known) -> Types {
    if constexpr (requires { known.infer(inputs); }) return known.infer(inputs);
    if constexpr (requires { known.infer(types); }) return known.infer(types);
    fail(Code::kInternal, "only a run gives its shapes");
  };
  Types outputs = std::visit(rule, op);
  for (const TensorType& output : outputs) {
    require(output.shape.size() <= kMostAxes, "its result would have ", output.rank(), " axes");
    element_count(output.shape);
  }
  return outputs;
}

bool shapes_from(const Op& op, size_t input) {
  const auto does = [&](const auto& known) {
    if constexpr (requires { known.shapes_from(input); }) return known.shapes_from(input);
    return false;
  };
  return std::visit(does, op);
}

bool reads_type_only(const Op& op, size_t input) {
  return input == 0 ? is_any_of<Proposals, ShapeOf>(op) : is_any_of<Cast, ResizeNearest>(op);
}

std::span<const std::shared_ptr<const Graph>> subgraphs(const Op& op) {
  if (const auto* branches = std::get_if<If>(&op)) return branches->graphs;
  if (const auto* loop = std::get_if<Loop>(&op)) return loop->graphs;
  return {};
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
  } else if (std::holds_alternative<MatMul>(op)) {
    per_result = inputs[0].shape.back();
  } else if (std::holds_alternative<ScaledAttention>(op)) {
    per_result = 2 * inputs[1].shape.back();
  }
  return static_cast<double>(outputs[0].elements()) * static_cast<double>(per_result);
}

}  // namespace boxcar
