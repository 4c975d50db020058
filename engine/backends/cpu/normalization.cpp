#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {
namespace {

/// Calls `body(input, length, output)` for each live row along the last axis.
template <class Body>
void each_row(const Operands& io, const Body& body) {
  const int64_t length = io.inputs[0].dim(-1);
  parallel_ranges(
      io.live_elements() / length, kPieceFloats / 4 / length, [&](int64_t first, int64_t end) {
        for (int64_t at = first * length; at < end * length; at += length) {
          body(io.inputs[0].as<const float>() + at, length, io.outputs[0].as<float>() + at);
        }
      });
}

/// A map is channels-last, so its last axis is not a row in memory.
bool is_map(const Site& site) { return site.input(0).type.rank() == 4; }

}  // namespace

Kernel make_kernel(const LayerNorm& op, const Site& site) {
  if (is_map(site)) return plain_kernel(op);
  const auto run = [op, layer_norm = site.loops.rows.layer_norm](const Operands& io) {
    each_row(io, [&](const float* input, int64_t length, float* output) {
      layer_norm(input, length, io.inputs[1].as<float>(), io.inputs[2].as<float>(), op.epsilon,
                 output);
    });
  };
  return fixed_kernel({site.loops.name("layer_norm"), run});
}

Kernel make_kernel(const Softmax& op, const Site& site) {
  if (is_map(site)) return plain_kernel(op);
  const auto run = [loops = site.loops.rows](const Operands& io) {
    each_row(io, [&](const float* input, int64_t length, float* output) {
      loops.scale(output, length, 1 / loops.exponentials(input, length, 1, output), output);
    });
  };
  return fixed_kernel({site.loops.name("softmax"), run});
}

}  // namespace boxcar::cpu
