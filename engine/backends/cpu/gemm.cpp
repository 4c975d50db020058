#include "engine/backends/cpu/gemm.h"

#include <numeric>
#include <vector>

#include "engine/base/text.h"
#include "engine/graph/quantization.h"

namespace boxcar::cpu {
namespace {

// Six rows this deep take 12 KiB of L1, and leave room for the weights that stream past.
constexpr int64_t kMostBlockDepth = 512;

/// `span` is one row of a window, which is contiguous in the image. A block that lies within one
/// can be read in place.
int64_t block_depth_for(int64_t depth, int64_t span, bool paired) {
  const int64_t most = paired ? simd::kMostPairedDepth : kMostBlockDepth;
  if (depth <= most) return depth;
  if (span < depth && span >= kMostBlockDepth / 4) {
    const int64_t part = even_part(span, most, paired ? simd::kWidestLanes : 1);
    if (span % part == 0) return part;
  }
  return even_part(depth, most, simd::kSparseDepth);
}

/// The node whose numbers these are, past those that only move or pick among them.
const Node* maker_of(const Graph& graph, ValueId id) {
  const std::vector<int> producers = graph.producers();
  while (producers[id] >= 0) {
    const Node& node = graph.nodes[producers[id]];
    if (!moves_elements(node.op) && !is_any_of<Concat, MaxPool>(node.op)) return &node;
    id = node.inputs[0];
  }
  return nullptr;
}

/// In a smaller layer, scaling the rows and ending the sums cost what pairing saves.
bool gains_from_pairs(int64_t channels, int64_t depth, int64_t columns) {
  constexpr int64_t kLeastColumns = 64;
  constexpr int64_t kLeastWeights = 12 << 10;
  return channels % simd::kWidestLanes == 0 && columns >= kLeastColumns &&
         depth * columns >= kLeastWeights;
}

/// A paired sum's error follows the largest input of its row, whatever that is multiplied by. So a
/// channel with far smaller weights than the rest, whose inputs may be as much larger, rules pairs
/// out. So does a matrix that mostly picks inputs, whose results should be exact.
bool are_even(const Tensor& weight) {
  constexpr float kMostRatio = 32;
  std::vector<float> sizes(weight.type.elements() / weight.dim(0));
  const float* next = weight.as<float>();
  int64_t zeros = 0;
  for (int64_t column = 0; column < weight.dim(0); ++column) {
    for (float& size : sizes) {
      zeros += static_cast<int64_t>(*next == 0);
      size += std::abs(*next++);
    }
  }
  const float mean = std::reduce(sizes.begin(), sizes.end()) / static_cast<float>(sizes.size());
  return 2 * zeros < weight.type.elements() && std::ranges::min(sizes) * kMostRatio >= mean;
}

}  // namespace

std::vector<int64_t> places_in_filter(const Tensor& weight) {
  const int64_t channels = weight.dim(1);
  const int64_t depth = weight.type.elements() / weight.dim(0);
  std::vector<int64_t> places(depth);
  for (int64_t k = 0; k < depth; ++k) places[k] = k % channels * (depth / channels) + k / channels;
  return places;
}

bool can_pack(const Site& site) {
  return site.input(kWeight).constant.defined() && site.input(kBias).constant.defined() &&
         simd::has_activation(*fused_activation(site.node.op));
}

bool may_have_zeros(const Site& site) {
  const Node* maker = maker_of(site.graph, site.node.inputs[kInput]);
  if (maker == nullptr) return true;
  const auto* alone = std::get_if<Activate>(&maker->op);
  const Activation* last = alone != nullptr ? &alone->activation : fused_activation(maker->op);
  return last != nullptr && *last == Activation::kRelu;
}

Gemm::Gemm(const Site& site, int64_t block_depth)
    : loops_(site.loops),
      activation_(*fused_activation(site.node.op)),
      adds_last_(adds_last(site.node)),
      may_skip_zeros_(!adds_last_ && !site.node.live_cells) {
  const TensorType& type = site.input(kWeight).type;
  const int64_t channels = type.shape[1];
  const int64_t depth = type.elements() / type.shape[0];
  const int64_t span = channels * (type.rank() == 4 ? type.shape[3] : 1);
  const auto layout_for = [&](const simd::GemmLoops& loops) {
    const bool paired = loops.pair_up != nullptr;
    return PackedMatrix(loops, depth, type.shape[0],
                        block_depth > 0 ? block_depth : block_depth_for(depth, span, paired));
  };
  PackedMatrix layout = layout_for(loops_.gemm);
  const bool has_zeros =
      may_skip_zeros_ && may_have_zeros(site) && sparse_scratch(layout, loops_.sparse).floats > 0;
  if (loops_.paired.multiply != nullptr && !has_zeros && block_depth <= simd::kMostPairedDepth &&
      gains_from_pairs(channels, depth, type.shape[0]) && are_even(site.input(kWeight).constant)) {
    layout = layout_for(loops_.paired);
  }
  may_skip_zeros_ = may_skip_zeros_ && !layout.is_paired();

  weights_ = site.weights.packed(
      site.node.inputs[kWeight], cat("gemm", layout.panel_width, '/', block_depth),
      [&](const Tensor& weight) {
        const std::vector<int64_t> within_filter = places_in_filter(weight);
        const Tensor data(f32({layout.size()}));
        parallel_for(layout.panels(), [&](int64_t panel, int) {
          layout.pack_panel(panel, data.as<float>(), [&](int64_t k, int64_t column) {
            return flush_denormal(weight.as<float>()[column * depth + within_filter[k]]);
          });
        });
        return Weights{layout, data};
      });

  bias_ = Tensor::zeros({weights_->layout.padded_columns});
  std::copy_n(site.input(kBias).constant.as<float>(), weights_->layout.columns, bias_.as<float>());
}

Step Gemm::step(const Signature& signature, std::optional<Window> window) const {
  const GemmLayer layer = this->layer();
  const ThreadScratch sparse =
      may_skip_zeros_ ? sparse_scratch(layer.layout, loops_.sparse) : ThreadScratch{0};
  const ThreadScratch scratch{std::max(sparse.floats, dense_scratch(layer.layout).floats)};
  const auto run = [this, layer, sparse, window](const Operands& io) {
    const InputRows input = InputRows::of_layer(window, io, layer.layout.depth);
    const auto cells = list_live_cells(io);
    const int64_t rows = cells ? std::ssize(*cells) : io.live_elements() / layer.layout.columns;
    if (cells) io.count(std::max<int64_t>(rows * layer.layout.depth * layer.layout.columns, 1));
    if (rows == 0) return;
    const Residual residual(io);
    auto* output = io.outputs[0].as<float>();
    const int64_t stride = row_stride(io.outputs[0], layer.layout.columns);
    const auto words = [&](auto... part) { return input.part(part...); };
    if (sparse.floats == 0 ||
        !multiply_if_sparse(
            {layer, loops_.sparse, rows, words, 1, io, residual, output, {}, stride})) {
      multiply_dense({layer, loops_, rows, input, residual, output, io, stride,
                      cells ? cells->data() : nullptr});
    }
  };
  const char* kind = layer.layout.is_paired() ? "_paired" : "";
  Step step{loops_.name(cat(window ? "gemm_windows" : "gemm", kind)), run,
            scratch.bytes(signature.threads), kResidual};
  // A result holds its partial sums, which must not overwrite a residual that is yet to be added.
  if (adds_last_ && layer.layout.block_depth < layer.layout.depth) step.may_overwrite.reset();
  step.takes_part = layer_takes_part(signature, window);
  return step;
}

}  // namespace boxcar::cpu
