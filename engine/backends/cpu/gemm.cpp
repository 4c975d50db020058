#include "engine/backends/cpu/gemm.h"

#include <vector>

namespace boxcar::cpu {
namespace {

// Six rows this deep take 12 KiB of L1, and leave room for the weights that stream past.
constexpr int64_t kMostBlockDepth = 512;
// Half of the smallest L2 that servers have.
constexpr int64_t kBlockFloats = 64 << 10;
// Enough rows to repay fetching a block of weights from memory.
constexpr int64_t kMostPieceRows = 240;
constexpr int64_t kPiecesPerThread = 6;

/// Cuts `extent` into equal parts of at most `most`, each a multiple of `multiple`.
int64_t even_part(int64_t extent, int64_t most, int64_t multiple) {
  return round_up(ceil_div(extent, ceil_div(extent, most)), multiple);
}

/// `span` is one row of a window, which is contiguous in the image. A block that lies within one
/// can be read in place.
int64_t block_depth_for(int64_t depth, int64_t span) {
  if (span < depth && span >= kMostBlockDepth / 4) {
    const int64_t part = even_part(span, kMostBlockDepth, 1);
    if (span % part == 0) return part;
  }
  return std::min(depth, even_part(depth, kMostBlockDepth, simd::kWidestLanes));
}

}  // namespace

Gemm::Gemm(const Site& site)
    : loops_(site.loops.gemm), activation_(*fused_activation(site.node.op)) {
  weights_ = site.weights.packed(site.node.inputs[kWeight], "gemm", [&](const Tensor& weight) {
    const int64_t channels = weight.dim(1);
    const int64_t depth = weight.type.elements() / weight.dim(0);
    const int64_t span = channels * (weight.type.rank() == 4 ? weight.dim(3) : 1);
    const PackedMatrix layout(loops_, depth, weight.dim(0), block_depth_for(depth, span));

    std::vector<int64_t> within_filter(depth);
    for (int64_t k = 0; k < depth; ++k) {
      within_filter[k] = k % channels * (depth / channels) + k / channels;
    }
    const Tensor data(f32({layout.size()}));
    parallel_for(layout.panels(), [&](int64_t panel, int) {
      layout.pack_panel(panel, data.as<float>(), [&](int64_t k, int64_t column) {
        return flush_denormal(weight.as<float>()[column * depth + within_filter[k]]);
      });
    });
    return Weights{layout, data};
  });

  bias_ = Tensor::zeros({weights_->layout.padded_columns});
  std::copy_n(site.input(kBias).constant.as<float>(), columns(), bias_.as<float>());
}

Gemm::Piece Gemm::piece_for(int64_t rows, int threads) const {
  const PackedMatrix& layout = weights_->layout;
  const int64_t width = layout.panel_width;
  const int64_t most_columns = std::max(width, kBlockFloats / layout.block_depth / width * width);
  Piece piece = {even_part(rows, kMostPieceRows, simd::kTileRows),
                 even_part(layout.columns, most_columns, width)};
  // Halve the longer side until every thread has several pieces, so that none waits long.
  const auto count = [&] {
    return ceil_div(rows, piece.rows) * ceil_div(layout.columns, piece.columns);
  };
  while (threads > 1 && count() < threads * kPiecesPerThread) {
    if (piece.rows > 4 * simd::kTileRows &&
        (piece.rows >= piece.columns || piece.columns == width)) {
      piece.rows = round_up(piece.rows / 2, simd::kTileRows);
    } else if (piece.columns > width) {
      piece.columns = round_up(piece.columns / 2, width);
    } else {
      break;
    }
  }
  return piece;
}

}  // namespace boxcar::cpu
