// A 1x1 convolution gives what each tap of each input pixel adds, on the tensor cores. A second
// kernel sums the taps that fall on each pixel of the result.

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/layer.h"
#include "engine/backends/cuda/steps.h"
#include "engine/backends/layouts.h"

namespace boxcar::cuda {
namespace {

/// [C, K / groups, h, w] -> a 1x1 filter for each group, tap and channel of the result, in that
/// order.
Tensor filters_by_tap(const Tensor& weight, int64_t groups) {
  const int64_t depth = weight.dim(0) / groups;
  const int64_t columns = weight.dim(1);
  const int64_t taps = weight.dim(2) * weight.dim(3);
  Tensor filters(f32({groups * taps * columns, depth, 1, 1}));
  const float* next = weight.as<float>();
  for (int64_t c = 0; c < weight.dim(0); ++c) {
    for (int64_t k = 0; k < columns; ++k) {
      for (int64_t tap = 0; tap < taps; ++tap)
        filters.as<float>()[((c / depth * taps + tap) * columns + k) * depth + c % depth] = *next++;
    }
  }
  return filters;
}

struct TapLayer {
  Layer layer;
  TensorType weight;
  TensorType bias;
};

TapLayer make_tap_layer(const Tensor& weight, int groups, const Site& site) {
  const Tensor filters = filters_by_tap(weight, groups);
  const Tensor zeros = Tensor::zeros({filters.dim(0)});
  const Conv conv{.groups = groups};
  Graph own;
  own.values.emplace_back();  // Its input.
  const ValueIds inputs = {0, own.add_constant("", filters), own.add_constant("", zeros)};
  own.nodes.push_back({site.node.name, conv, inputs});
  WeightStore weights(own);
  return {Layer(conv, {own, own.nodes[0], site.precision, weights, site.queue}, kWeight),
          filters.type, zeros.type};
}

}  // namespace

Kernel make_kernel(const ConvTranspose& op, const Site& site) {
  if (!site.input(kWeight).constant.defined())
    return [op](const Signature&) { return host_step(op); };
  const std::shared_ptr<const TapLayer> taps = site.weights.packed(
      site.node.inputs[kWeight], "taps" + std::to_string(op.groups),
      [&](const Tensor& weight) { return make_tap_layer(weight, op.groups, site); });

  return [op, taps](const Signature& signature) {
    const Shape& filter = signature.inputs[kWeight].shape;
    TensorType products = as_map(f32(signature.inputs[kInput].shape));
    products.shape[1] = taps->weight.shape[0];
    // Terms that are yet to be summed stay whole.
    if (filter[2] <= op.stride && filter[3] <= op.stride)
      products.precision = signature.outputs[0].precision;

    Step step = taps->layer({{signature.inputs[kInput], taps->weight, taps->bias}, {products}});
    step.kernel += "+taps";
    step.takes_part = nullptr;
    const size_t offset = add_scratch(step, products.bytes());
    step.run = [=, multiply = std::move(step.run)](const Operands& io) {
      const TensorView between{products, io.scratch + offset};
      multiply({.inputs = {io.inputs[kInput], {taps->weight}, {taps->bias}},
                .outputs = {between},
                .scratch = io.scratch,
                .queue = io.queue});
      enqueue_sum_of_taps(op, between, io, CudaQueue::of(io).stream());
    };
    return step;
  };
}

}  // namespace boxcar::cuda
