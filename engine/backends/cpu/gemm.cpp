#include "engine/backends/cpu/gemm.h"

#include <vector>

namespace boxcar::cpu {
namespace {

// Six rows this deep take 12 KiB of L1, and leave room for the weights that stream past.
constexpr int64_t kMostBlockDepth = 512;

/// `span` is one row of a window, which is contiguous in the image. A block that lies within one
/// can be read in place.
int64_t block_depth_for(int64_t depth, int64_t span) {
  if (depth <= kMostBlockDepth) return depth;
  if (span < depth && span >= kMostBlockDepth / 4) {
    const int64_t part = even_part(span, kMostBlockDepth, 1);
    if (span % part == 0) return part;
  }
  return even_part(depth, kMostBlockDepth, simd::kSparseDepth);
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

Gemm::Gemm(const Site& site, int64_t block_depth)
    : loops_(site.loops), activation_(*fused_activation(site.node.op)) {
  weights_ = site.weights.packed(
      site.node.inputs[kWeight], "gemm" + std::to_string(block_depth), [&](const Tensor& weight) {
        const int64_t channels = weight.dim(1);
        const int64_t depth = weight.type.elements() / weight.dim(0);
        const int64_t span = channels * (weight.type.rank() == 4 ? weight.dim(3) : 1);
        const PackedMatrix layout(loops_.gemm, depth, weight.dim(0),
                                  block_depth > 0 ? block_depth : block_depth_for(depth, span));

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
  const ThreadScratch sparse = sparse_scratch(layer.layout, loops_.sparse);
  const ThreadScratch scratch{std::max(sparse.floats, dense_scratch(layer.layout).floats)};
  const auto run = [this, layer, sparse, window](const Operands& io) {
    const InputRows input = window ? InputRows(*window, io)
                                   : InputRows(io.inputs[kInput].as<float>(), layer.layout.depth);
    const int64_t rows = io.live_elements() / layer.layout.columns;
    if (rows == 0) return;
    const Residual residual(io);
    auto* output = io.outputs[0].as<float>();
    const auto words = [&](auto... part) { return input.part(part...); };
    if (sparse.floats == 0 ||
        !multiply_if_sparse({layer, loops_.sparse, rows, words, 1, io, residual, output})) {
      multiply_dense({layer, loops_, rows, input, residual, output, io});
    }
  };
  return {loops_.name(window ? "gemm_windows" : "gemm"), run, scratch.bytes(signature.threads),
          kResidual};
}

}  // namespace boxcar::cpu
