#include <optional>

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {
namespace {

using Combine = void (*)(const float*, const float*, int64_t, float*);

/// How the smaller operand repeats: the result is rows of `length`, and each of the operand's rows
/// serves `repeats` of them in turn.
struct Repetition {
  int64_t length;
  int64_t repeats;
};

std::optional<Repetition> repetition(const TensorType& small, const TensorType& result) {
  if (small.elements() == 0) return std::nullopt;
  if (small == result) return Repetition{result.elements(), 1};
  const int64_t repeats = result.elements() / small.elements();
  if (result.layout == Layout::kChannelsLast) {
    // Squeeze and excitation: a number for each image and channel.
    if (small.shape != Shape{result.shape[0], result.shape[1], 1, 1}) return std::nullopt;
    return Repetition{result.shape[1], repeats};
  }
  // One block for the whole batch.
  if (small.layout != Layout::kPlain) return std::nullopt;
  const auto first = std::find_if(small.shape.begin(), small.shape.end(),
                                  [](int64_t extent) { return extent != 1; });
  if (!std::equal(first, small.shape.end(), result.shape.end() - (small.shape.end() - first))) {
    return std::nullopt;
  }
  return Repetition{small.elements(), repeats};
}

/// For operations whose operands commute.
Kernel binary_kernel(const Op& op, Combine combine, const std::string& name) {
  return [=](const Signature& signature) -> Step {
    const TensorType& result = signature.outputs[0];
    const size_t large = signature.inputs[0] == result ? 0 : 1;
    const auto pattern = repetition(signature.inputs[1 - large], result);
    if (result.dtype != DType::kF32 || signature.inputs[large] != result || !pattern ||
        pattern->length < simd::kWidestLanes) {
      return host_step(op, signature);
    }

    return {name,
            [=, pattern = *pattern](const Operands& io) {
              const auto* a = io.inputs[large].as<const float>();
              const auto* b = io.inputs[1 - large].as<const float>();
              parallel_ranges(io.live_elements(), kPieceFloats, [&](int64_t at, int64_t end) {
                while (at < end) {
                  const int64_t within = at % pattern.length;
                  const int64_t row = at / (pattern.length * pattern.repeats);
                  const int64_t count = std::min(pattern.length - within, end - at);
                  combine(a + at, b + row * pattern.length + within, count,
                          io.outputs[0].as<float>() + at);
                  at += count;
                }
              });
            },
            0, large};
  };
}

}  // namespace

Kernel make_kernel(const Add& op, const Site& site) {
  return binary_kernel(op, site.loops.rows.add, site.loops.name("add"));
}

Kernel make_kernel(const Mul& op, const Site& site) {
  return binary_kernel(op, site.loops.rows.multiply, site.loops.name("multiply"));
}

Kernel make_kernel(const Activate& op, const Site& site) {
  const bool vector = simd::has_activation(op.activation);
  const auto run = [op, vector, loop = site.loops.rows.activate](const Operands& io) {
    const auto* input = io.inputs[0].as<const float>();
    auto* output = io.outputs[0].as<float>();
    parallel_ranges(io.live_elements(), kPieceFloats, [&](int64_t first, int64_t end) {
      if (vector) return loop(op.activation, input + first, end - first, output + first);
      for (int64_t i = first; i < end; ++i) output[i] = activate(op.activation, input[i]);
    });
  };
  return fixed_kernel({vector ? site.loops.name("activate") : "activate:scalar", run, 0, 0});
}

}  // namespace boxcar::cpu
