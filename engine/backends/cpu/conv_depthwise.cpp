#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/packed_matrix.h"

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

}  // namespace

Kernel make_depthwise_conv(const Conv& op, const Site& site) {
  const auto run = [op, depthwise = site.loops.pixels.depthwise, bias = site.input(kBias).constant,
                    weights = site.weights.packed(site.node.inputs[kWeight], "depthwise",
                                                  taps_first)](const Operands& io) {
    const MapShape in(io.inputs[kInput].shape());
    const MapShape out(io.outputs[0].shape());
    const Shape& filter = io.inputs[kWeight].shape();
    const int64_t lines = io.rows() * out.height;
    parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
      for (int64_t line = first; line < end; ++line) {
        const int64_t n = line / out.height;
        const int64_t y = line % out.height;
        const Window::Taps rows = op.window.taps_inside(y, filter[2], in.height);
        const int64_t top = rows.first < rows.end ? op.window.source(y, rows.first) : 0;
        depthwise({.input = io.inputs[kInput].as<float>() + in.offset(n, top, 0),
                   .weights = weights->as<float>() + rows.first * filter[3] * in.channels,
                   .bias = bias.as<float>(),
                   .output = io.outputs[0].as<float>() + out.offset(n, y, 0),
                   .channels = in.channels,
                   .input_width = in.width,
                   .output_width = out.width,
                   .kernel_rows = rows.end - rows.first,
                   .kernel_columns = filter[3],
                   .window = op.window,
                   .activation = op.activation});
      }
    });
  };
  return fixed_kernel({site.loops.name("depthwise"), run});
}

}  // namespace boxcar::cpu
