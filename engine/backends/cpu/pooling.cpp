#include <vector>

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {
namespace {

/// The mean of `count` pixels that lie end to end.
void mean_of(const simd::PixelLoops& loops, const float* first, int64_t count, int64_t channels,
             float* output) {
  std::vector<const float*> pixels(count);
  for (int64_t i = 0; i < count; ++i) pixels[i] = first + i * channels;
  const std::vector<float> weights(count, 1 / static_cast<float>(count));
  loops.weighted_sum(pixels, weights.data(), channels, output);
}

}  // namespace

Kernel make_kernel(const MaxPool& op, const Site& site) {
  const auto run = [op, maximum = site.loops.pixels.maximum](const Operands& io) {
    const MapShape in(io.inputs[0].shape());
    const MapShape out(io.outputs[0].shape());
    const int64_t lines = io.rows() * out.height;
    parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
      std::vector<const float*> pixels(op.kernel * op.kernel);
      for (int64_t line = first; line < end; ++line) {
        const int64_t n = line / out.height;
        const int64_t y = line % out.height;
        const Window::Taps rows = op.window.taps_inside(y, op.kernel, in.height);
        for (int64_t x = 0; x < out.width; ++x) {
          const Window::Taps columns = op.window.taps_inside(x, op.kernel, in.width);
          size_t count = 0;
          for (int64_t i = rows.first; i < rows.end; ++i) {
            for (int64_t j = columns.first; j < columns.end; ++j) {
              pixels[count++] = io.inputs[0].as<float>() +
                                in.offset(n, op.window.source(y, i), op.window.source(x, j));
            }
          }
          maximum({pixels.data(), count}, in.channels,
                  io.outputs[0].as<float>() + out.offset(n, y, x));
        }
      }
    });
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("max_pool"), run}));
}

Kernel make_kernel(const GlobalAveragePool& op, const Site& site) {
  const auto run = [loops = site.loops.pixels](const Operands& io) {
    const MapShape in(io.inputs[0].shape());
    auto* row_means = reinterpret_cast<float*>(io.scratch);
    parallel_for(io.rows() * in.height, [&](int64_t line, int) {
      mean_of(loops, io.inputs[0].as<float>() + in.offset(0, line, 0), in.width, in.channels,
              row_means + line * in.channels);
    });
    for (int64_t n = 0; n < io.rows(); ++n) {
      mean_of(loops, row_means + n * in.height * in.channels, in.height, in.channels,
              io.outputs[0].as<float>() + n * in.channels);
    }
  };
  return channels_last_kernel(
      op, [run, name = site.loops.name("mean")](const Signature& signature) {
        return Step{name, run, signature.outputs[0].bytes() * signature.inputs[0].shape[2]};
      });
}

}  // namespace boxcar::cpu
