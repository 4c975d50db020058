#include "engine/backends/cpu/gemm.h"

// A block of weights stays in L2 while six rows at a time, in L1, pass over it, so rows are never
// packed and results are written in order.

namespace boxcar::cpu {
namespace {

// Half of the smallest L2 that servers have.
constexpr int64_t kBlockFloats = 64 << 10;
constexpr int64_t kPiecesPerThread = 6;

}  // namespace

Piece piece_for(const PackedMatrix& layout, int64_t rows, int threads, int64_t widest) {
  const int64_t width = layout.panel_width;
  const int64_t most_columns =
      std::clamp(kBlockFloats / layout.block_depth / width * width, width, widest);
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

ThreadScratch dense_scratch(const PackedMatrix& layout) {
  return {simd::kTileRows * layout.block_depth};
}

void multiply_dense(const Product& product) {
  const GemmLayer& layer = product.layer;
  const PackedMatrix& layout = layer.layout;
  const Piece piece = piece_for(layout, product.rows, ThreadScope::threads(), kBlockFloats);
  const int64_t across = ceil_div(layout.columns, piece.columns);

  parallel_for(ceil_div(product.rows, piece.rows) * across, [&](int64_t index, int thread) {
    const int64_t column = index % across * piece.columns;
    const int64_t first_row = index / across * piece.rows;
    const int64_t end_row = std::min(product.rows, first_row + piece.rows);
    float* buffer = dense_scratch(layout).of(product.io.scratch, thread);
    float* output = product.output + column;

    simd::GemmRows job;
    job.columns = std::min(piece.columns, layout.columns - column);
    job.bias = layer.bias + column;
    job.c_ahead = simd::kTileRows * layout.columns;
    for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
      const int64_t count = layout.depth_from(start);
      job.b = layer.weights + layout.offset(start, column);
      job.accumulate = start > 0;
      if (start + count == layout.depth) job.activation = layer.activation;
      const int64_t next = start + count;
      WeightsAhead ahead(layer.weights + layout.offset(next, column),
                         layout.depth_from(next) * job.columns, end_row - first_row);

      for (int64_t tile = first_row; tile < end_row; tile += simd::kTileRows) {
        product.input.fill(job, tile, end_row, start, count, buffer);
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t row = std::min(tile + r, end_row - 1);
          job.c[r] = output + row * layout.columns;
          if (start == 0 && product.residual.defined()) {
            job.residual[r] = product.residual(row) + column;
          }
        }
        job.b_ahead = ahead.take();
        product.loops.gemm.multiply(job);
      }
    }
  });
}

}  // namespace boxcar::cpu
