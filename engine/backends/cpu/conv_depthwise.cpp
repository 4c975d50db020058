#include <utility>
#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm.h"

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
  /// `input_line(n, y)` gives the input. With `fetch`, the lines after it in memory come next.
  template <class InputLine>
  void run(int64_t first, int64_t end, const Operands& io, bool fetch,
           const InputLine& input_line) const {
    const MapShape in(io.inputs[kInput].shape());
    const MapShape out(io.outputs[0].shape());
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
             .output = io.outputs[0].as<float>() + out.offset(n, y, 0),
             .channels = out.channels,
             .input_width = in.width,
             .output_width = out.width,
             .kernel_columns = filter_[3],
             .window = op_.window,
             .activation = op_.activation,
             .fetch_inputs = fetch && !inputs.empty()});
    }
  }

 private:
  Conv op_;
  Shape filter_;
  decltype(simd::PixelLoops::depthwise) loop_;
  Tensor bias_;
  std::shared_ptr<const Tensor> weights_;
};

}  // namespace

Kernel make_depthwise_conv(const Conv& op, const Site& site) {
  const auto run = [depthwise = Depthwise(op, site, kWeight)](const Operands& io) {
    const MapShape in(io.inputs[kInput].shape());
    const int64_t lines = io.rows() * io.outputs[0].dim(2);
    parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
      depthwise.run(first, end, io, /*fetch=*/true, [&](int64_t n, int64_t y) {
        return io.inputs[kInput].as<const float>() + in.offset(n, y, 0);
      });
    });
  };
  return fixed_kernel({site.loops.name("depthwise"), run});
}

// A thread expands each line as its windows reach it, into a ring that stays in cache.
Kernel make_kernel(const ExpandedDepthwise& op, const Site& site) {
  constexpr size_t kSecond = ExpandedDepthwise::kDepthwiseWeight;
  if (!can_pack(site) || !simd::has_activation(op.depthwise.activation) ||
      !site.input(kSecond).constant.defined() || !site.input(kSecond + 1).constant.defined()) {
    return plain_kernel(op);
  }
  Kernel kernel = [gemm = Gemm(site), depthwise = Depthwise(op.depthwise, site, kSecond),
                   loops = site.loops](const Signature& signature) {
    const int64_t line_floats = signature.inputs[kInput].shape[3] * signature.outputs[0].shape[1];
    const ThreadScratch ring{depthwise.reach() * line_floats};
    const auto run = [&, layer = gemm.layer(), line_floats, ring](const Operands& io) {
      const MapShape in(io.inputs[kInput].shape());
      const int64_t lines = io.rows() * io.outputs[0].dim(2);
      // Few pieces, since the lines where two meet are expanded twice.
      const int64_t pieces = std::min<int64_t>(lines, 3 * ThreadScope::threads());
      parallel_for(pieces, [&](int64_t piece, int thread) {
        std::vector<const float*> expanded_from(depthwise.reach());
        const auto expanded = [&](int64_t n, int64_t y) {
          const float* source = io.inputs[kInput].as<float>() + in.offset(n, y, 0);
          const int64_t place = y % depthwise.reach();
          float* line = ring.of(io.scratch, thread) + place * line_floats;
          if (std::exchange(expanded_from[place], source) != source) {
            multiply_dense({layer, loops, in.width, {source, in.channels}, {}, line, io});
          }
          return line;
        };
        depthwise.run(piece * lines / pieces, (piece + 1) * lines / pieces, io, /*fetch=*/false,
                      expanded);
      });
    };
    return Step{loops.name("expanded_depthwise"), run, ring.bytes(signature.threads)};
  };
  return channels_last_kernel(op, std::move(kernel));
}

}  // namespace boxcar::cpu
