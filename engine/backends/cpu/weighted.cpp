#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm_narrow.h"
#include "engine/backends/cpu/layouts.h"

namespace boxcar::cpu {
namespace {

/// A ResNet's widest layers get inputs that are mostly zero. Skipping those saves more than
/// Winograd does, with a quarter of the weights.
bool is_wide_after_relu(const Site& site) {
  const int producer = site.graph.producers()[site.node.inputs[kInput]];
  if (producer < 0 || site.input(kWeight).type.shape[1] != 512) return false;
  const Activation* before = fused_activation(site.graph.nodes[producer].op);
  return before != nullptr && *before == Activation::kRelu;
}

/// It has nine times the weights, which only a large map repays. After a ReLU, skipping zeros saves
/// about as much.
bool suits_strided_winograd(const Conv& op, const Site& site) {
  constexpr int64_t kLeastSide = 32;
  constexpr int64_t kMostChannelPairs = int64_t{128} * 256;
  const Shape& filter = site.input(kWeight).type.shape;
  const Value& result = site.output();
  return op.window.stride == 2 &&
         suits_winograd(Conv{{1, op.window.pad, op.window.dilation}}, filter) &&
         site.loops.factors != Precision::kBF16 && filter[0] * filter[1] <= kMostChannelPairs &&
         result.typed && std::min(result.type.shape[2], result.type.shape[3]) >= kLeastSide &&
         !may_have_zeros(site);
}

Kernel make_dense_layer(const Site& site) {
  // In a shallower layer, narrowing the rows costs more than it saves.
  constexpr int64_t kLeastDepth = 64;
  const TensorType& weight = site.input(kWeight).type;
  const bool narrow = site.loops.factors == Precision::kBF16 &&
                      weight.elements() >= kLeastDepth * std::max<int64_t>(weight.shape[0], 1);
  return narrow ? narrow_kernel(site.node.op, NarrowGemm(site)) : make_gemm_layer(site);
}

Kernel make_packed_conv(const Conv& op, const Site& site) {
  const Shape& filter = site.input(kWeight).type.shape;
  if (op.groups == 1) {
    if (suits_strided_winograd(op, site)) return make_strided_winograd_conv(op, site);
    const bool winograd =
        suits_winograd(op, filter) && !is_wide_after_relu(site) && !site.node.live_cells;
    const bool on_amx = site.loops.amx != nullptr && site.loops.factors == Precision::kBF16;
    return winograd && !on_amx ? make_winograd_conv(op, site) : make_dense_layer(site);
  }
  const bool depthwise = filter[0] == op.groups && filter[1] == 1 && !op.resizes_residual;
  if (depthwise) return make_depthwise_conv(op, site);
  // With NEON or SSSE3, oneDNN has only its reference code for groups.
  const bool narrow = site.loops.set == InstructionSet::kBaseline;
  return narrow ? make_grouped_conv(op, site) : make_onednn_conv(op, site);
}

}  // namespace

bool suits_winograd(const Conv& op, const Shape& filter) {
  return filter[2] == 3 && filter[3] == 3 && op.window.stride == 1 && op.window.dilation == 1 &&
         filter[0] % simd::kWidestLanes == 0 && filter[1] % simd::kWidestLanes == 0;
}

Kernel make_kernel(const Conv& op, const Site& site) {
  return can_pack(site) && (op.groups == 1 || !op.adds_last)
             ? channels_last_kernel(op, make_packed_conv(op, site))
             : plain_kernel(op);
}

Kernel make_kernel(const Linear& op, const Site& site) {
  return can_pack(site) ? in_layout(Layout::kPlain, op, make_dense_layer(site)) : plain_kernel(op);
}

}  // namespace boxcar::cpu
