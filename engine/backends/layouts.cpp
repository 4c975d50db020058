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
  if (const auto* transpose = std::get_if<Transpose>(&op)) {
    return signature.inputs[0].layout == Layout::kPlain &&
           transpose->permutation == Shape{0, 3, 1, 2};
  }
  if (is_any_of<Activate, Interpolate, Quantize, Unary>(op)) {
    return signature.inputs[0].layout == Layout::kChannelsLast;
  }
  if (is_any_of<Add, BatchNorm, Binary, Cast, Compare, Concat, Expand, Mul, Pad, ScatterElements,
                Slice, Split, Tile, Where>(op)) {
    return inherited(signature.inputs) == Layout::kChannelsLast;
  }
  return is_any_of<Conv, ExpandedDepthwise, GlobalAveragePool, IndexedRoiAlign, MaxPool, Pool,
                   ResizeNearest, RoiAlign, RoiLinear>(op);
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
  if (const auto* transpose = std::get_if<Transpose>(&op)) {
    Shape strides;
    for (const size_t axis : transpose->sources(x.shape.size()))
      strides.push_back(x.strides()[axis]);
    return lie_alike(y.shape, strides, y.strides());
  }
  if (is_any_of<Flatten, Reshape, Squeeze, Unsqueeze>(op)) {
    return lie_alike(x.shape, x.strides(), f32(x.shape).strides());
  }
  return is_any_of<Cast, Expand>(op) && x == y;
}

}  // namespace boxcar
