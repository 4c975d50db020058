#include <utility>
#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm_narrow.h"

namespace boxcar::cpu {
namespace {

/// [channels, 1, h, w] -> [h * w, channels].
Tensor taps_first(const Tensor& weight) {
  const int64_t channels = weight.dim(0);
  const int64_t taps = weight.dim(2) * weight.dim(3);
  Tensor packed(f32({taps, channels}));
  for (int64_t i = 0; i < taps * channels; ++i) {
    packed.as<float>()[i] = flush_denormal(weight.as<float>()[i % channels * taps + i / channels]);
  }
  return packed;
}

class Depthwise {
 public:
  /// `weight` is the index of the node's input, and the bias is the next.
  Depthwise(const Conv& op, const Site& site, size_t weight)
      : op_(op),
        filter_(site.input(weight).type.shape),
        loop_(site.loops.pixels.depthwise),
        bias_(site.input(weight + 1).constant),
        weights_(site.weights.packed(site.node.inputs[weight], "depthwise", taps_first)) {}

  /// The input lines from a window's first to its last.
  int64_t reach() const { return (filter_[2] - 1) * op_.window.dilation + 1; }

  /// Writes the output lines from `first` up to `end`, which count over the whole batch.
  /// `input_line(n, y)` gives the input. With `in_place`, those are the node's own, and the lines
  /// after one in memory come next.
  /// With `rounding`, each line goes through `buffer` to become codes.
  template <class InputLine>
  void run(int64_t first, int64_t end, const Operands& io, bool in_place,
           const InputLine& input_line, const Rescaler* rounding = nullptr,
           float* buffer = nullptr) const {
    const MapShape in(io.inputs[kInput]);
    const MapShape out(io.outputs[0]);
    const Residual residual = in_place ? Residual(io) : Residual();
    std::vector<const float*> inputs;
    for (int64_t line = first; line < end; ++line) {
      const int64_t n = line / out.height;
      const int64_t y = line % out.height;
      const Window::Taps taps = op_.window.taps_inside(y, filter_[2], in.height);
      inputs.clear();
      for (int64_t i = taps.first; i < taps.end; ++i) {
        inputs.push_back(input_line(n, op_.window.source(y, i)));
      }
      loop_({.inputs = inputs,
             .weights = weights_->as<float>() + taps.first * filter_[3] * out.channels,
             .bias = bias_.as<float>(),
             .residual = residual(line * out.width),
             .output = rounding ? buffer : io.outputs[0].as<float>() + out.offset(n, y, 0),
             .channels = out.channels,
             .input_pitch = in_place ? in.pitch : out.channels,
             .output_pitch = out.pitch,
             .input_width = in.width,
             .output_width = out.width,
             .kernel_columns = filter_[3],
             .window = op_.window,
             .activation = op_.activation,
             .fetch_inputs = in_place && !inputs.empty()});
      if (rounding == nullptr) continue;
      rounding->run({buffer, nullptr, io.outputs[0].as<uint8_t>() + out.offset(n, y, 0)},
                    out.width * out.channels);
    }
  }

 private:
  Conv op_;
  Shape filter_;
  decltype(simd::PixelLoops::depthwise) loop_;
  Tensor bias_;
  std::shared_ptr<const Tensor> weights_;
};

/// Makes a line of the depthwise layer's input, in floats, from `pixels` of the node's.
struct LineMaker {
  std::function<void(const void* source, int64_t pixels, float* line, const Operands& io,
                     float* scratch)>
      make;
  int64_t scratch_floats = 0;
};

/// A thread makes each line as its windows reach it, into a ring that stays in cache.
Kernel ring_kernel(const std::string& name, const Depthwise& depthwise, const LineMaker& maker,
                   const Loops& loops, const Grid* output) {
  std::optional<Rescaler> rounding;
  if (output != nullptr)
    rounding.emplace(loops, Meaning(), std::nullopt, Activation::kNone, output);
  return [=](const Signature& signature) {
    const MapShape in(signature.inputs[kInput].shape);
    const MapShape out(signature.outputs[0].shape);
    const int64_t line_floats = round_up(in.width * out.channels, simd::kWidestLanes);
    const int64_t buffer_floats = round_up(out.width * out.channels, simd::kWidestLanes);
    const ThreadScratch own{depthwise.reach() * line_floats + buffer_floats + maker.scratch_floats};
    const auto run = [&, in, out, line_floats, buffer_floats, own](const Operands& io) {
      const TensorView& input = io.inputs[kInput];
      const int64_t lines = io.rows() * out.height;
      // Few pieces, since the lines where two meet are made twice.
      const int64_t pieces = std::min<int64_t>(lines, 3 * ThreadScope::threads());
      parallel_for(pieces, [&](int64_t piece, int thread) {
        float* ring = own.of(io.scratch, thread);
        float* buffer = ring + depthwise.reach() * line_floats;
        std::vector<const void*> made_from(depthwise.reach());
        const auto line_at = [&](int64_t n, int64_t y) {
          const void* source =
              input.as<std::byte>() + in.offset(n, y, 0) * input.type.element_bytes();
          const int64_t place = y % depthwise.reach();
          float* line = ring + place * line_floats;
          if (std::exchange(made_from[place], source) != source) {
            maker.make(source, in.width, line, io, buffer + buffer_floats);
          }
          return line;
        };
        depthwise.run(piece * lines / pieces, (piece + 1) * lines / pieces, io, /*in_place=*/false,
                      line_at, rounding ? &*rounding : nullptr, buffer);
      });
    };
    return Step{name, run, own.bytes(signature.threads)};
  };
}

constexpr size_t kSecond = ExpandedDepthwise::kDepthwiseWeight;

}  // namespace

Kernel make_depthwise_conv(const Conv& op, const Site& site) {
  const auto run = [depthwise = Depthwise(op, site, kWeight)](const Operands& io) {
    const MapShape in(io.inputs[kInput]);
    const int64_t lines = io.rows() * io.outputs[0].dim(2);
    parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
      depthwise.run(first, end, io, /*in_place=*/true, [&](int64_t n, int64_t y) {
        return io.inputs[kInput].as<const float>() + in.offset(n, y, 0);
      });
    });
  };
  Step step{site.loops.name("depthwise"), run};
  step.takes_part = [](const Part& part) {
    return (part.is_output || part.index == kInput) && takes_channels(part);
  };
  return fixed_kernel(step);
}

// Its sums are few, so they stay in float32, and only its input and its result are codes.
Kernel make_coded_depthwise(const Conv& op, const Site& site) {
  const Rescaler to_floats(site.loops, Meaning::of(site.input(kInput).grid.get()), std::nullopt,
                           Activation::kNone, nullptr);
  const auto make = [to_floats, channels = op.groups](const void* source, int64_t pixels,
                                                      float* line, const Operands&, float*) {
    to_floats.run({source, nullptr, line}, pixels * channels);
  };
  return ring_kernel(site.loops.name("depthwise_int8"), Depthwise(op, site, kWeight), {make},
                     site.loops, site.output().grid.get());
}

bool can_pack_both(const ExpandedDepthwise& op, const Site& site) {
  return can_pack(site) && simd::has_activation(op.depthwise.activation) &&
         site.input(kSecond).constant.defined() && site.input(kSecond + 1).constant.defined();
}

Kernel make_kernel(const ExpandedDepthwise& op, const Site& site) {
  if (!can_pack_both(op, site)) return plain_kernel(op);
  const auto make = [gemm = Gemm(site), loops = site.loops](const void* source, int64_t pixels,
                                                            float* line, const Operands& io,
                                                            float*) {
    const GemmLayer layer = gemm.layer();
    const InputRows rows(static_cast<const float*>(source), layer.layout.depth);
    multiply_dense({layer, loops, pixels, rows, {}, line, io});
  };
  return channels_last_kernel(
      op, ring_kernel(site.loops.name("expanded_depthwise"), Depthwise(op.depthwise, site, kSecond),
                      {make}, site.loops, nullptr));
}

Kernel make_coded_expansion(const ExpandedDepthwise& op, const Site& site,
                            const CodedWeights& coded) {
  const NarrowGemm gemm(site, coded, nullptr);
  const auto make = [gemm](const void* source, int64_t pixels, float* line, const Operands&,
                           float* scratch) {
    gemm.multiply(static_cast<const uint8_t*>(source), pixels, line, scratch);
  };
  return ring_kernel(site.loops.name("expanded_depthwise_int8"),
                     Depthwise(op.depthwise, site, kSecond), {make, gemm.scratch().floats},
                     site.loops, site.output().grid.get());
}

}  // namespace boxcar::cpu
