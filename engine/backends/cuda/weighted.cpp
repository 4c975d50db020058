#include <algorithm>
#include <numeric>

#include "engine/backends/cuda/layer.h"
#include "engine/backends/cuda/steps.h"
#include "engine/backends/layouts.h"

namespace boxcar::cuda {
namespace {

template <class Values>
Values pick(const Values& all, const std::vector<size_t>& indices) {
  Values some;
  some.reserve(indices.size());
  for (const size_t index : indices) some.push_back(all[index]);
  return some;
}

/// For the operators that join two for the sake of a CPU's caches. `first` takes some of the inputs
/// and writes `between` to scratch. `second` takes that, with input `weight` and the one after it.
Step in_turn(const Kernel& first, const std::vector<size_t>& inputs, const TensorType& between,
             const Layer& second, size_t weight, const Signature& signature) {
  const Types& in = signature.inputs;
  const Step one = first({pick(in, inputs), {between}});
  const Step two = second({{between, in[weight], in[weight + 1]}, signature.outputs});
  Step step{.kernel = one.kernel + "+" + two.kernel,
            .scratch_bytes = std::max(one.scratch_bytes, two.scratch_bytes),
            .waits = one.waits};
  step.set_up = [one, two] {
    if (one.set_up) one.set_up();
    if (two.set_up) two.set_up();
  };
  step.takes_part = [=](Part part) {
    const Step& taker = part.is_output ? two : one;
    if (!part.is_output) part.index = std::ranges::find(inputs, part.index) - inputs.begin();
    return part.index < inputs.size() && taker.takes_part && taker.takes_part(part);
  };
  step.run = [=, offset = add_scratch(step, between.bytes())](const Operands& io) {
    const TensorView middle{between, io.scratch + offset};
    one.run({.inputs = pick(io.inputs, inputs),
             .outputs = {middle},
             .scratch = io.scratch,
             .queue = io.queue});
    Operands rest = io;
    rest.inputs = {middle, io.inputs[weight], io.inputs[weight + 1]};
    two.run(rest);
  };
  return step;
}

}  // namespace

Kernel make_kernel(const Conv& op, const Site& site) { return Layer(op, site, kWeight); }

Kernel make_kernel(const Linear& op, const Site& site) {
  return make_kernel(Conv{.activation = op.activation}, site);
}

Kernel make_kernel(const ExpandedDepthwise& op, const Site& site) {
  constexpr size_t kSecond = ExpandedDepthwise::kDepthwiseWeight;
  const Layer expand({.activation = op.activation}, site, kWeight);
  const Layer depthwise(op.depthwise, site, kSecond);
  return [=](const Signature& signature) {
    TensorType wide = as_map(f32(signature.inputs[kInput].shape));
    wide.shape[1] = op.depthwise.groups;
    wide.precision = expand.precision();
    return in_turn(expand, {kInput, kWeight, kBias}, wide, depthwise, kSecond, signature);
  };
}

Kernel make_kernel(const RoiLinear& op, const Site& site) {
  const Layer layer({.activation = op.activation}, site, kWeight);
  std::vector<size_t> inputs(site.node.inputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  return [layer, pool = make_roi_align(op.pool),
          inputs = RoiLinear::pool_inputs(inputs)](const Signature& signature) {
    TensorType pooled = as_map(f32(signature.inputs[kWeight].shape));
    pooled.shape[0] = signature.outputs[0].shape[0];
    pooled.precision = layer.precision();
    return in_turn(pool, inputs, pooled, layer, kWeight, signature);
  };
}

}  // namespace boxcar::cuda
