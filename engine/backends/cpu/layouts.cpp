#include "engine/backends/cpu/layouts.h"

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/host/block.h"

namespace boxcar::cpu {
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
  if (is_any_of<Activate, Interpolate, Unary>(op)) {
    return signature.inputs[0].layout == Layout::kChannelsLast;
  }
  if (is_any_of<Add, BatchNorm, Binary, Cast, Compare, Concat, Expand, Mul, Pad, ScatterElements,
                Slice, Split, Tile, Where>(op)) {
    return inherited(signature.inputs) == Layout::kChannelsLast;
  }
  return is_any_of<Conv, ExpandedDepthwise, GlobalAveragePool, IndexedRoiAlign, MaxPool, Pool,
                   ResizeNearest, RoiAlign, RoiLinear>(op);
}

bool lie_alike(const Shape& shape, const Shape& strides, const Shape& others) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != others[axis]) return false;
  }
  return true;
}

}  // namespace

void choose_layouts(const Op& op, Signature& signature) {
  const bool maps = makes_maps(op, signature);
  for (TensorType& output : signature.outputs) {
    output.layout = maps && output.rank() == 4 ? Layout::kChannelsLast : Layout::kPlain;
  }
}

Kernel in_layout(Layout layout, const Op& op, Kernel kernel) {
  return [layout, op, kernel = std::move(kernel)](const Signature& given) {
    Signature wanted = given;
    std::vector<size_t> moved;
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      TensorType& input = wanted.inputs[i];
      if (input.rank() != 4 || input.layout == layout || is_parameter(op, i) ||
          reads_type_only(op, i))
        continue;
      input.layout = layout;
      moved.push_back(i);
    }
    Step step = kernel(wanted);
    if (moved.empty()) return step;

    std::vector<size_t> offsets;
    for (const size_t i : moved) {
      offsets.push_back(round_up(static_cast<int64_t>(step.scratch_bytes), kAlignment));
      step.scratch_bytes = offsets.back() + wanted.inputs[i].bytes();
    }
    step.run = [run = std::move(step.run), moved, offsets, layout](const Operands& given) {
      Operands io = given;
      for (size_t i = 0; i < moved.size(); ++i) {
        TensorView& input = io.inputs[moved[i]];
        input.type.layout = layout;
        input.data = io.scratch + offsets[i];
        host::copy(host::Block(given.inputs[moved[i]]), host::Block(input), on_threads());
      }
      run(io);
    };
    return step;
  };
}

bool only_renames(const Op& op, const Signature& signature) {
  const TensorType& x = signature.inputs[0];
  const TensorType& y = signature.outputs[0];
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

}  // namespace boxcar::cpu
