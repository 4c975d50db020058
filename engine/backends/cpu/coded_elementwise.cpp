#include <array>
#include <utility>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/rescaler.h"

namespace boxcar::cpu {
namespace {

/// A node's grids, which are null for its floats.
struct Grids {
  std::vector<SharedGrid> inputs;
  SharedGrid output;

  /// Of an input as it is stored for this signature.
  Meaning input(size_t index, const Signature& signature) const {
    const bool coded = signature.inputs[index].precision == Precision::kInt8;
    return Meaning::of(coded ? inputs[index].get() : nullptr);
  }
};

bool lies_as(const TensorType& input, const TensorType& result) {
  return input.shape == result.shape && input.layout == result.layout;
}

/// A rounding, an activation or a sum.
std::optional<Step> one_pass(const Loops& loops, const Grids& grids, Activation activation,
                             const Signature& signature) {
  const auto alike = [&](const TensorType& input) { return lies_as(input, signature.outputs[0]); };
  if (!std::ranges::all_of(signature.inputs, alike)) return std::nullopt;
  std::optional<Meaning> added;
  if (signature.inputs.size() > 1) added = grids.input(1, signature);
  const Rescaler rescaler(loops, grids.input(0, signature), added, activation, grids.output.get());
  const auto run = [rescaler](const Operands& io) {
    rescaler.spread({io.inputs[0].data, io.inputs.back().data, io.outputs[0].data},
                    io.live_elements());
  };
  return Step{loops.name("rescale"), run, 0, 0};
}

/// Two tensors of one shape, such as a SiLU's that is spelt out. They become floats a little at a
/// time, in L1.
std::optional<Step> product(const Loops& loops, const Grids& grids, const Signature& signature) {
  const auto alike = [&](const TensorType& input) { return lies_as(input, signature.outputs[0]); };
  const auto by_channel = [](const SharedGrid& grid) { return grid && grid->per_channel(); };
  if (!std::ranges::all_of(signature.inputs, alike) || by_channel(grids.output) ||
      std::ranges::any_of(grids.inputs, by_channel)) {
    return std::nullopt;
  }
  const std::array meanings = {grids.input(0, signature), grids.input(1, signature)};
  const auto rescaler = [&](const Meaning& from, const Grid* to) {
    return Rescaler(loops, from, std::nullopt, Activation::kNone, to);
  };
  const std::array to_floats = {rescaler(meanings[0], nullptr), rescaler(meanings[1], nullptr)};
  const auto run = [meanings, to_floats, ending = rescaler({}, grids.output.get()),
                    multiply = loops.rows.multiply](const Operands& io) {
    parallel_ranges(io.live_elements(), kPieceFloats, [&](int64_t first, int64_t end) {
      constexpr int64_t kAtOnce = 2048;
      alignas(kAlignment) std::array<std::array<float, kAtOnce>, 2> factors;
      for (; first < end; first += kAtOnce) {
        const int64_t count = std::min(kAtOnce, end - first);
        for (size_t i = 0; i < factors.size(); ++i) {
          const auto* from = io.inputs[i].as<std::byte>() + first * bytes_of(meanings[i].stored);
          to_floats[i].run({from, nullptr, factors[i].data()}, count);
        }
        multiply(factors[0].data(), factors[1].data(), count, factors[0].data());
        auto* to = io.outputs[0].as<std::byte>() + first * ending.output_bytes();
        ending.run({factors[0].data(), nullptr, to}, count);
      }
    });
  };
  return Step{loops.name("product"), run, 0, 0};
}

/// Squeeze and excitation: a map times a number for each image and channel.
std::optional<Step> gated(const Loops& loops, const Grids& grids, const Signature& signature) {
  const TensorType& result = signature.outputs[0];
  const size_t map = lies_as(signature.inputs[0], result) ? 0 : 1;
  if (result.layout != Layout::kChannelsLast || !lies_as(signature.inputs[map], result) ||
      signature.inputs[1 - map].shape != Shape{result.shape[0], result.shape[1], 1, 1}) {
    return std::nullopt;
  }
  const Rescaler to_floats(loops, grids.input(1 - map, signature), std::nullopt, Activation::kNone,
                           nullptr);
  const auto run = [=, plain = grids.input(map, signature),
                    output = grids.output](const Operands& io) {
    const MapShape shape(io.outputs[0].shape());
    std::vector<float> gates(io.rows() * shape.channels);
    to_floats.run({io.inputs[1 - map].data, nullptr, gates.data()}, std::ssize(gates));
    for (int64_t n = 0; n < io.rows(); ++n) {
      Meaning scaled{plain.stored, {}, {}};
      for (int64_t c = 0; c < shape.channels; ++c) {
        const size_t own = plain.scales.size() > 1 ? c : 0;
        scaled.scales.push_back(plain.scales[own] * gates[n * shape.channels + c]);
        scaled.biases.push_back(plain.biases[own] * gates[n * shape.channels + c]);
      }
      const Rescaler rescaler(loops, scaled, std::nullopt, Activation::kNone, output.get());
      const int64_t first = shape.offset(n, 0, 0);
      rescaler.spread({io.inputs[map].as<std::byte>() + first * bytes_of(plain.stored), nullptr,
                       io.outputs[0].as<std::byte>() + first * rescaler.output_bytes()},
                      shape.offset(1, 0, 0));
    }
  };
  return Step{loops.name("gate"), run, 0, map};
}

/// Whether every grid's channels, if it has any, are the result's innermost axis.
bool side_by_side(const Grids& grids, const Signature& signature) {
  const TensorType& result = signature.outputs[0];
  const auto suits = [&](const SharedGrid& grid, const TensorType& type) {
    return !grid || !grid->per_channel() ||
           (type.rank() == result.rank() && grid->stride_in(result) == 1);
  };
  for (size_t i = 0; i < grids.inputs.size(); ++i) {
    if (!suits(grids.inputs[i], signature.inputs[i])) return false;
  }
  return suits(grids.output, result);
}

}  // namespace

Kernel make_coded_elementwise(const Site& site, Kernel otherwise) {
  const Op& op = site.node.op;
  const auto* activate = std::get_if<Activate>(&op);
  const Activation activation = activate != nullptr ? activate->activation : Activation::kNone;
  Grids grids{{}, site.output().grid};
  for (const ValueId id : site.node.inputs) grids.inputs.push_back(site.graph.values[id].grid);
  if (!simd::has_activation(activation) || (is_any_of<Quantize>(op) && !grids.output)) {
    return otherwise;
  }
  return [=, loops = site.loops, multiplies = is_any_of<Mul>(op),
          otherwise = std::move(otherwise)](const Signature& signature) {
    std::optional<Step> step;
    if (side_by_side(grids, signature)) {
      step = multiplies ? gated(loops, grids, signature)
                        : one_pass(loops, grids, activation, signature);
      if (multiplies && !step) step = product(loops, grids, signature);
    }
    return step ? *std::move(step) : otherwise(signature);
  };
}

}  // namespace boxcar::cpu
