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
  const bool conv = std::holds_alternative<Conv>(layer->op);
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

}  // namespace boxcar
