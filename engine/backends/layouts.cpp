#include "engine/backends/layouts.h"

#include "engine/tensor/walk.h"

namespace boxcar {
namespace {

/// That of the largest input of rank 4.
Layout inherited(const Types& inputs) {
  const TensorType* largest = nullptr;
  for (const TensorType& input : inputs) {
    if (input.rank() != 4) continue;
    const auto weight = [](const TensorType& type) {
      return std::pair(type.elements(), type.layout);
    };
    if (largest == nullptr || weight(input) > weight(*largest)) largest = &input;
  }
  return largest != nullptr ? largest->layout : Layout::kPlain;
}

bool makes_maps(const Op& op, const Signature& signature) {
  switch (op.traits().gives) {
    case Gives::kPlain:
      break;
    case Gives::kMap:
      return true;
    case Gives::kLikeFirst:
      return signature.inputs[0].layout == Layout::kChannelsLast;
    case Gives::kLikeLargest:
      return inherited(signature.inputs) == Layout::kChannelsLast;
    case Gives::kTransposed:
      return signature.inputs[0].layout == Layout::kPlain &&
             std::get<Transpose>(op).permutation == Shape{0, 3, 1, 2};
  }
  return false;
}

}  // namespace

void choose_layouts(const Op& op, Signature& signature) {
  const bool maps = makes_maps(op, signature);
  for (TensorType& output : signature.outputs) {
    output.layout = maps && output.rank() == 4 ? Layout::kChannelsLast : Layout::kPlain;
  }
}

bool only_renames(const Op& op, const Signature& signature) {
  const TensorType& x = signature.inputs[0];
  const TensorType& y = signature.outputs[0];
  if (x.precision != y.precision) return false;
  const Reuses reuses = op.traits().reuses;
  if (reuses == Reuses::kTransposed) {
    Shape strides;
    for (const size_t axis : std::get<Transpose>(op).sources(x.shape.size()))
      strides.push_back(x.strides()[axis]);
    return lie_alike(y.shape, strides, y.strides());
  }
  if (reuses == Reuses::kReshaped) return lie_alike(x.shape, x.strides(), f32(x.shape).strides());
  return reuses == Reuses::kSameType && x == y;
}

}  // namespace boxcar
