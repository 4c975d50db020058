#include <optional>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// A plain copy, for a tensor that is to be read as rows.
Tensor plain(const TensorView& view) {
  Tensor copy(f32(view.shape()));
  copy_elements(view, copy);
  return copy;
}

}  // namespace

void run(const Conv& op, const Operands& io) {
  const Shape& in = io.inputs[kInput].shape();
  const Shape& filter = io.inputs[kWeight].shape();
  const Shape& out = io.outputs[0].shape();
  const Maps input(io.inputs[kInput]);
  const Maps weight(io.inputs[kWeight]);
  std::optional<Maps> residual;
  if (io.inputs.size() > kResidual) residual.emplace(io.inputs[kResidual]);

  fill_maps(io.outputs[0], [&](int64_t n, int64_t k, int64_t y, int64_t x) {
    const int64_t first_channel = k / (filter[0] / op.groups) * filter[1];
    double sum = io.inputs[kBias].as<float>()[k];
    for (int64_t i = 0; i < filter[2]; ++i) {
      for (int64_t j = 0; j < filter[3]; ++j) {
        const int64_t row = op.window.source(y, i);
        const int64_t column = op.window.source(x, j);
        if (row < 0 || row >= in[2] || column < 0 || column >= in[3]) continue;
        for (int64_t c = 0; c < filter[1]; ++c) {
          sum += double{input(n, first_channel + c, row, column)} * weight(k, c, i, j);
        }
      }
    }
    if (!residual) return activate(op.activation, static_cast<float>(sum));
    const Shape& from = io.inputs[kResidual].shape();
    const float term =
        (*residual)(n, k, nearest_source(y, from[2], out[2]), nearest_source(x, from[3], out[3]));
    return op.adds_last ? activate(op.activation, static_cast<float>(sum)) + term
                        : activate(op.activation, static_cast<float>(sum + term));
  });
}

void run(const ConvTranspose& op, const Operands& io) {
  const Shape& in = io.inputs[kInput].shape();
  const Shape& filter = io.inputs[kWeight].shape();
  const Maps input(io.inputs[kInput]);
  const Maps weight(io.inputs[kWeight]);
  const int64_t depth = in[1] / op.groups;

  fill_maps(io.outputs[0], [&](int64_t n, int64_t k, int64_t y, int64_t x) {
    const int64_t first_channel = k / filter[1] * depth;
    double sum = io.inputs[kBias].as<float>()[k];
    for (int64_t i = 0; i < filter[2]; ++i) {
      for (int64_t j = 0; j < filter[3]; ++j) {
        const int64_t down = y + op.padding - i;
        const int64_t across = x + op.padding - j;
        if (down < 0 || down % op.stride != 0 || down / op.stride >= in[2]) continue;
        if (across < 0 || across % op.stride != 0 || across / op.stride >= in[3]) continue;
        for (int64_t c = first_channel; c < first_channel + depth; ++c) {
          sum += double{input(n, c, down / op.stride, across / op.stride)} *
                 weight(c, k % filter[1], i, j);
        }
      }
    }
    return activate(op.activation, static_cast<float>(sum));
  });
}

void run(const ExpandedDepthwise& op, const Operands& io) {
  const auto second = io.inputs.begin() + ExpandedDepthwise::kDepthwiseWeight;
  Shape shape = io.inputs[kInput].shape();
  shape[1] = op.depthwise.groups;
  const Tensor wide(f32(shape));
  run(Conv{.activation = op.activation}, {{io.inputs.begin(), second}, {wide}});
  run(op.depthwise, {{wide, second[0], second[1]}, io.outputs});
}

void run(const Linear& op, const Operands& io) {
  const Tensor input = plain(io.inputs[kInput]);
  const Tensor output = io.inputs.size() > kResidual ? plain(io.inputs[kResidual])
                                                     : Tensor::zeros(io.outputs[0].shape());
  const int64_t depth = input.dim(-1);
  const int64_t width = output.dim(-1);
  const auto results = output.values<float>();
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const float* row = input.as<float>() + i / width * depth;
    const float* filter = io.inputs[kWeight].as<float>() + i % width * depth;
    double sum = double{results[i]} + io.inputs[kBias].as<float>()[i % width];
    for (int64_t c = 0; c < depth; ++c) sum += double{row[c]} * filter[c];
    results[i] = activate(op.activation, static_cast<float>(sum));
  }
  copy_elements(output, io.outputs[0]);
}

}  // namespace boxcar::reference
