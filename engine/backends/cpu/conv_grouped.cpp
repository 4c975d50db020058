#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm.h"

// A product for each group, on a tile of windows that is gathered once for all of them.

namespace boxcar::cpu {
namespace {

using simd::kTileRows;

struct GroupedWeights {
  PackedMatrix layout;  ///< Of one group.
  Tensor data;
};

GroupedWeights pack(const Tensor& weight, int64_t groups, const simd::GemmLoops& loops) {
  const int64_t depth = weight.type.elements() / weight.dim(0);
  const PackedMatrix layout(loops, depth, weight.dim(0) / groups, depth);
  const std::vector<int64_t> places = places_in_filter(weight);
  const Tensor data(f32({groups, layout.size()}));
  parallel_for(groups, [&](int64_t group, int) {
    const float* filters = weight.as<float>() + group * layout.columns * depth;
    for (int64_t panel = 0; panel < layout.panels(); ++panel) {
      layout.pack_panel(panel, data.as<float>() + group * layout.size(),
                        [&](int64_t k, int64_t column) {
                          return flush_denormal(filters[column * depth + places[k]]);
                        });
    }
  });
  return {layout, data};
}

/// A row for each group, padded to a whole vector.
Tensor pad_bias(const Tensor& bias, int64_t groups, const PackedMatrix& layout) {
  Tensor padded = Tensor::zeros({groups, layout.padded_columns});
  for (int64_t group = 0; group < groups; ++group) {
    std::copy_n(bias.as<float>() + group * layout.columns, layout.columns,
                padded.as<float>() + group * layout.padded_columns);
  }
  return padded;
}

void multiply_tile(const Conv& op, const GroupedWeights& weights, const Tensor& bias,
                   const simd::GemmLoops& loops, const Operands& io, Interval pixels,
                   float* buffer) {
  const PackedMatrix& layout = weights.layout;
  const int64_t window_floats = layout.depth * op.groups;
  const InputRows windows(op.window, io);
  const Residual residual(io);

  simd::GemmRows job{.depth = io.inputs[kWeight].dim(1),
                     .runs = io.inputs[kWeight].dim(2) * io.inputs[kWeight].dim(3),
                     .run_stride = io.inputs[kInput].dim(1),
                     .columns = layout.columns,
                     .activation = op.activation};
  for (int r = 0; r < kTileRows; ++r) {
    const int64_t pixel = std::min(pixels.first + r, pixels.end - 1);
    job.a[r] = windows.part(pixel, 0, window_floats, buffer + r * window_floats);
    job.c[r] = io.outputs[0].as<float>() + pixel * layout.columns * op.groups;
    job.residual[r] = residual(pixel);
  }
  for (int64_t group = 0; group < op.groups; ++group) {
    job.b = weights.data.as<float>() + group * layout.size();
    job.bias = bias.as<float>() + group * layout.padded_columns;
    loops.multiply(job);
    for (int r = 0; r < kTileRows; ++r) {
      job.a[r] += job.depth;
      job.c[r] += job.columns;
      if (residual.defined()) job.residual[r] += job.columns;
    }
  }
}

}  // namespace

Kernel make_grouped_conv(const Conv& op, const Site& site) {
  const auto weights = site.weights.packed(
      site.node.inputs[kWeight], "grouped" + std::to_string(op.groups),
      [&](const Tensor& weight) { return pack(weight, op.groups, site.loops.gemm); });
  const Tensor bias = pad_bias(site.input(kBias).constant, op.groups, weights->layout);
  const ThreadScratch scratch{kTileRows * weights->layout.depth * op.groups};
  const auto run = [=, loops = site.loops.gemm](const Operands& io) {
    const int64_t pixels = io.live_elements() / io.outputs[0].dim(1);
    parallel_for(ceil_div(pixels, kTileRows), [&](int64_t tile, int thread) {
      const Interval rows{tile * kTileRows, std::min(pixels, (tile + 1) * kTileRows)};
      multiply_tile(op, *weights, bias, loops, io, rows, scratch.of(io.scratch, thread));
    });
  };
  return [=, name = site.loops.name("grouped")](const Signature& signature) {
    return Step{name, run, scratch.bytes(signature.threads)};
  };
}

}  // namespace boxcar::cpu
