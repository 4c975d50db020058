#include <limits>
#include <vector>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/rescaler.h"
#include "engine/backends/host/taps.h"

namespace boxcar::cpu {
namespace {

template <class Element>
using WeightedSum = void (*)(std::span<const Element* const>, const float*, int64_t, float*);

/// The mean of `count` pixels that lie end to end.
template <class Element>
void mean_of(WeightedSum<Element> weighted_sum, const Element* first, int64_t count,
             int64_t channels, float* output) {
  std::vector<const Element*> pixels(count);
  for (int64_t i = 0; i < count; ++i) pixels[i] = first + i * channels;
  const std::vector<float> weights(count, 1 / static_cast<float>(count));
  weighted_sum(pixels, weights.data(), channels, output);
}

/// `rescaler`, if there is one, is for the means of codes.
template <class Element>
Kernel mean_kernel(const Loops& loops, WeightedSum<Element> weighted_sum,
                   const std::optional<Rescaler>& rescaler) {
  const auto run = [=, of_floats = loops.pixels.weighted_sum](const Operands& io) {
    const MapShape in(io.inputs[0].shape());
    auto* row_means = reinterpret_cast<float*>(io.scratch);
    auto* means = io.outputs[0].as<float>();
    parallel_for(io.rows() * in.height, [&](int64_t line, int) {
      mean_of<Element>(weighted_sum, io.inputs[0].as<Element>() + in.offset(0, line, 0), in.width,
                       in.channels, row_means + line * in.channels);
    });
    for (int64_t n = 0; n < io.rows(); ++n) {
      mean_of<float>(of_floats, row_means + n * in.height * in.channels, in.height, in.channels,
                     means + n * in.channels);
    }
    if (rescaler) rescaler->run({means, nullptr, means}, io.live_elements());
  };
  return [run, name = loops.name("mean")](const Signature& signature) {
    return Step{name, run, signature.outputs[0].bytes() * signature.inputs[0].shape[2]};
  };
}

template <class Element>
Kernel max_pool_kernel(const MaxPool& op, const Loops& loops,
                       void (*maximum)(std::span<const Element* const>, int64_t, Element*)) {
  const auto run = [op, maximum](const Operands& io) {
    const MapShape in(io.inputs[0]);
    const MapShape out(io.outputs[0]);
    const int64_t lines = io.rows() * out.height;
    parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
      std::vector<const Element*> pixels(op.kernel * op.kernel);
      for (int64_t line = first; line < end; ++line) {
        const int64_t n = line / out.height;
        const int64_t y = line % out.height;
        const Window::Taps rows = op.window.taps_inside(y, op.kernel, in.height);
        for (int64_t x = 0; x < out.width; ++x) {
          const Window::Taps columns = op.window.taps_inside(x, op.kernel, in.width);
          size_t count = 0;
          for (int64_t i = rows.first; i < rows.end; ++i) {
            for (int64_t j = columns.first; j < columns.end; ++j) {
              pixels[count++] = io.inputs[0].as<Element>() +
                                in.offset(n, op.window.source(y, i), op.window.source(x, j));
            }
          }
          maximum({pixels.data(), count}, in.channels,
                  io.outputs[0].as<Element>() + out.offset(n, y, x));
        }
      }
    });
  };
  Step step{loops.name("max_pool"), run};
  step.takes_part = takes_channels;
  return fixed_kernel(step);
}

void pool_lines(const Pool& op, const simd::PixelLoops& loops, const Operands& io, int64_t first,
                int64_t end) {
  const MapShape in(io.inputs[0].shape());
  const MapShape out(io.outputs[0].shape());
  const Pool::Axis down = op.padded(0, in.height);
  const Pool::Axis across = op.padded(1, in.width);
  std::vector<const float*> pixels;
  std::vector<float> weights;
  for (int64_t line = first; line < end; ++line) {
    const int64_t n = line / out.height;
    const int64_t y = line % out.height;
    const host::Taps rows(down, y, 0, in.height);
    for (int64_t x = 0; x < out.width; ++x) {
      const host::Taps columns(across, x, 0, in.width);
      pixels.resize(rows.count * columns.count);
      for (int64_t i = 0; i < rows.count; ++i) {
        for (int64_t j = 0; j < columns.count; ++j) {
          pixels[i * columns.count + j] =
              io.inputs[0].as<float>() +
              in.offset(n, rows.start + i * down.dilation, columns.start + j * across.dilation);
        }
      }
      float* output = io.outputs[0].as<float>() + out.offset(n, y, x);
      if (op.kind == Pool::Kind::kMax) {
        loops.maximum(pixels, in.channels, output);
        continue;
      }
      const int64_t terms =
          op.kind == Pool::Kind::kMean
              ? std::ssize(pixels)
              : host::Taps(down, y, -down.before, in.height + down.after).count *
                    host::Taps(across, x, -across.before, in.width + across.after).count;
      if (terms == 0) {
        std::fill_n(output, in.channels, std::numeric_limits<float>::quiet_NaN());
        continue;
      }
      weights.assign(pixels.size(), 1 / static_cast<float>(terms));
      loops.weighted_sum(pixels, weights.data(), in.channels, output);
    }
  }
}

}  // namespace

Kernel make_kernel(const Pool& op, const Site& site) {
  const auto run = [op, loops = site.loops.pixels](const Operands& io) {
    const int64_t lines = io.rows() * io.outputs[0].dim(2);
    parallel_ranges(lines, lines_in_piece(lines),
                    [&](int64_t first, int64_t end) { pool_lines(op, loops, io, first, end); });
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("pool"), run}));
}

Kernel make_kernel(const MaxPool& op, const Site& site) {
  return channels_last_kernel(op, max_pool_kernel(op, site.loops, site.loops.pixels.maximum));
}

Kernel make_coded_max_pool(const MaxPool& op, const Site& site) {
  const SharedGrid& grid = site.input(0).grid;
  if (!grid || !site.output().grid || *grid != *site.output().grid) return {};
  return max_pool_kernel(op, site.loops, site.loops.codes.maximum);
}

Kernel make_kernel(const GlobalAveragePool& op, const Site& site) {
  return channels_last_kernel(
      op, mean_kernel<float>(site.loops, site.loops.pixels.weighted_sum, std::nullopt));
}

Kernel make_coded_mean(const Site& site) {
  if (site.output().grid) return {};
  Meaning means = Meaning::of(site.input(0).grid.get());
  means.stored = simd::Stored::kFloats;
  return mean_kernel<uint8_t>(
      site.loops, site.loops.codes.weighted_sum,
      Rescaler(site.loops, means, std::nullopt, Activation::kNone, nullptr));
}

}  // namespace boxcar::cpu
