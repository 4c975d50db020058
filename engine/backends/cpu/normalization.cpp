#include <cmath>
#include <utility>
#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/layouts.h"

namespace boxcar::cpu {
namespace {

/// Calls `body(input, length, output)` for each live row of `length` floats.
template <class Body>
void each_row(const Operands& io, int64_t length, const Body& body) {
  parallel_ranges(io.live_elements() / length, kPieceFloats / 4 / length,
                  [&](int64_t first, int64_t end) {
                    for (int64_t at = first * length; at < end * length; at += length) {
                      body(io.inputs[0].as<const float>() + at, io.outputs[0].as<float>() + at);
                    }
                  });
}

/// Along an axis of `length` whose neighbours are `stride` apart.
void softmax_of_columns(const simd::RowLoops& loops, const Operands& io, int64_t length,
                        int64_t stride) {
  constexpr int64_t kColumns = 512;
  const int64_t across = ceil_div(stride, kColumns);
  parallel_for(io.live_elements() / (length * stride) * across, [&](int64_t piece, int) {
    const int64_t column = piece % across * kColumns;
    const int64_t at = piece / across * length * stride + column;
    loops.softmax_of_columns(io.inputs[0].as<float>() + at, length, stride,
                             std::min(kColumns, stride - column), io.outputs[0].as<float>() + at);
  });
}

}  // namespace

// For one that follows an activation, or anything else that it cannot be folded into.
Kernel make_kernel(const BatchNorm& op, const Site& site) {
  const auto run = [op, normalize = site.loops.rows.normalize_columns](const Operands& io) {
    const auto parameter = [&](size_t index) { return io.inputs[index].as<const float>(); };
    const int64_t channels = io.inputs[0].dim(1);
    std::vector<float> scales(channels);
    for (int64_t c = 0; c < channels; ++c) {
      scales[c] =
          static_cast<float>(parameter(1)[c] / std::sqrt(double{parameter(4)[c]} + op.epsilon));
    }
    parallel_ranges(
        io.live_elements() / channels, kPieceFloats / channels, [&](int64_t first, int64_t end) {
          normalize(parameter(0) + first * channels, end - first, channels, parameter(3),
                    scales.data(), parameter(2), io.outputs[0].as<float>() + first * channels);
        });
  };
  return [op, run, name = site.loops.name("batch_norm")](const Signature& signature) {
    return signature.inputs[0].layout == Layout::kChannelsLast ? Step{name, run, 0, 0}
                                                               : host_step(op, signature);
  };
}

Kernel make_kernel(const ExpectedValues& op, const Site& site) {
  const auto run = [loops = site.loops.rows](const Operands& io) {
    const int64_t runs = io.outputs[0].dim(1);
    const int64_t count = io.inputs[1].dim(0);
    const auto cells = list_live_cells(io);
    const int64_t pixels = cells ? std::ssize(*cells) : io.live_elements() / runs;
    parallel_ranges(pixels, kPieceFloats / 4 / (runs * count), [&](int64_t first, int64_t end) {
      std::vector<float> weights(count);
      for (int64_t i = first * runs; i < end * runs; ++i) {
        const int64_t at = cells ? (*cells)[i / runs] * runs + i % runs : i;
        const float total =
            loops.exponentials(io.inputs[0].as<float>() + at * count, count, 1, weights.data());
        float* mean = io.outputs[0].as<float>() + at;
        loops.weigh_rows(weights.data(), 1, count, io.inputs[1].as<float>(), 0, mean);
        *mean /= total;
      }
    });
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("expected_values"), run}));
}

// The largest along the axis whose elements lie side by side, as of a cell's scores, is quick.
Kernel make_kernel(const Reduce& op, const Site& site) {
  return [op, largest = site.loops.rows.largest_of_rows](const Signature& signature) {
    Step step = host_kernel(op)(signature);
    const TensorType& x = signature.inputs[0];
    if (op.kind != Reduce::Kind::kMax || x.dtype != DType::kF32 || x.rank() == 0 ||
        x.elements() == 0) {
      return step;
    }
    Shape kept = x.shape;
    const int64_t length =
        std::exchange(kept[x.layout == Layout::kChannelsLast ? 1 : x.rank() - 1], 1);
    step.run = [=, otherwise = std::move(step.run)](const Operands& io) {
      if (op.kept_shape(io.inputs) != kept) return otherwise(io);
      parallel_ranges(element_count(kept), kPieceFloats / length, [&](int64_t first, int64_t end) {
        largest(io.inputs[0].as<float>() + first * length, end - first, length,
                io.outputs[0].as<float>() + first);
      });
    };
    return step;
  };
}

Kernel make_kernel(const LayerNorm& op, const Site& site) {
  const auto run = [op, layer_norm = site.loops.rows.layer_norm](const Operands& io) {
    const int64_t length = io.inputs[0].dim(-1);
    each_row(io, length, [&](const float* input, float* output) {
      layer_norm(input, length, io.inputs[1].as<float>(), io.inputs[2].as<float>(), op.epsilon,
                 output);
    });
  };
  return in_layout(Layout::kPlain, op, fixed_kernel({site.loops.name("layer_norm"), run}));
}

Kernel make_kernel(const Softmax& op, const Site& site) {
  const auto run = [op, loops = site.loops.rows](const Operands& io) {
    const Shape& shape = io.inputs[0].shape();
    const size_t axis = axis_in(op.axis, shape.size());
    const int64_t length = shape[axis];
    const int64_t stride = extent_of(shape, axis + 1, shape.size());
    if (stride > 1) return softmax_of_columns(loops, io, length, stride);
    each_row(io, length, [&](const float* input, float* output) {
      loops.scale(output, length, 1 / loops.exponentials(input, length, 1, output), output);
    });
  };
  return in_layout(Layout::kPlain, op, fixed_kernel({site.loops.name("softmax"), run}));
}

}  // namespace boxcar::cpu
