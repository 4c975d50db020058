#include "engine/passes/fusion.h"

namespace boxcar {

std::pair<Node*, Tensor> Fusion::layer_and_constant(const Node& node) {
  const size_t side = graph_.is_constant(node.inputs[0]) ? 1 : 0;
  const Tensor& constant = graph_.values[node.inputs[1 - side]].constant;
  Node* layer = constant.defined() ? open_producer(node.inputs[side]) : nullptr;
  if (layer == nullptr || constant.type.dtype != DType::kF32 ||
      !graph_.is_constant(layer->inputs[kWeight]) || !graph_.is_constant(layer->inputs[kBias])) {
    return {};
  }
  const bool conv = is_any_of<Conv, ConvTranspose>(layer->op);
  const size_t from_last = conv ? 3 : 1;
  const Value& result = graph_.values[node.inputs[side]];
  const size_t least_rank = conv ? 4 : result.typed ? result.type.shape.size() : 1;
  const int64_t channels = graph_.values[layer->inputs[kBias]].type.elements();
  const Shape& shape = constant.shape();
  const bool per_channel = shape.size() >= from_last && shape.size() <= least_rank &&
                           shape[shape.size() - from_last] == channels &&
                           element_count(shape) == channels;
  return {per_channel ? layer : nullptr, constant};
}

Tensor scaled_weight(const Op& layer, const Tensor& weight, const float* factors) {
  const auto* transposed = std::get_if<ConvTranspose>(&layer);
  const int64_t columns = transposed != nullptr ? weight.dim(1) : 1;
  const int64_t depth = transposed != nullptr ? weight.dim(0) / transposed->groups : 1;
  const int64_t length = weight.type.elements() / (weight.dim(0) * columns);
  Tensor result(weight.type);
  for (int64_t run = 0; run < weight.dim(0) * columns; ++run) {
    const float factor = factors[run / columns / depth * columns + run % columns];
    const float* taps = weight.as<float>() + run * length;
    std::transform(taps, taps + length, result.as<float>() + run * length,
                   [factor](float tap) { return tap * factor; });
  }
  return result;
}

}  // namespace boxcar
