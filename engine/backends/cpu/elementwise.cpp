#include <array>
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
  if (small.elements() == 1) return Repetition{1, repeats};
  if (result.layout == Layout::kChannelsLast) {
    // A number for each channel, and in squeeze and excitation for each image too.
    const int64_t channels = result.shape[1];
    const std::array<Shape, 3> shapes = {
        {{channels, 1, 1}, {1, channels, 1, 1}, {result.shape[0], channels, 1, 1}}};
    if (std::ranges::find(shapes, small.shape) == shapes.end()) return std::nullopt;
    return Repetition{channels, repeats};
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

/// For a smaller operand that is one short row: copies of it make a row that is worth a call.
Step short_row_step(Combine combine, const std::string& name, size_t large, int64_t length) {
  constexpr int64_t kMostFloats = 1024;
  const int64_t run = kMostFloats / (length * simd::kWidestLanes) * length * simd::kWidestLanes;
  const auto compute = [=](const Operands& io) {
    std::array<float, kMostFloats> copies{};
    for (int64_t at = 0; at < run; at += length)
      std::copy_n(io.inputs[1 - large].as<float>(), length, copies.data() + at);
    parallel_ranges(io.live_elements(), kPieceFloats / run * run, [&](int64_t at, int64_t end) {
      for (; at < end; at += run) {
        combine(io.inputs[large].as<float>() + at, copies.data(), std::min(run, end - at),
                io.outputs[0].as<float>() + at);
      }
    });
  };
  return {name, compute, 0, large};
}

/// For operations whose operands commute.
Kernel binary_kernel(const Op& op, Combine combine, const std::string& name) {
  return [=](const Signature& signature) -> Step {
    const TensorType& result = signature.outputs[0];
    const size_t large = signature.inputs[0] == result ? 0 : 1;
    const auto pattern = repetition(signature.inputs[1 - large], result);
    if (result.dtype != DType::kF32 || signature.inputs[large] != result || !pattern) {
      return host_step(op, signature);
    }
    if (pattern->length < simd::kWidestLanes) {
      const bool one_row = signature.inputs[1 - large].elements() == pattern->length;
      return one_row && pattern->repeats > simd::kWidestLanes
                 ? short_row_step(combine, name, large, pattern->length)
                 : host_step(op, signature);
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
  const auto run = [op, loop = site.loops.rows.activate](const Operands& io) {
    const auto* input = io.inputs[0].as<const float>();
    auto* output = io.outputs[0].as<float>();
    parallel_ranges(io.live_elements(), kPieceFloats, [&](int64_t first, int64_t end) {
      loop(op.activation, input + first, end - first, output + first);
    });
  };
  return fixed_kernel({site.loops.name("activate"), run, 0, 0});
}

}  // namespace boxcar::cpu
