#include "engine/backends/cpu/gemm.h"

// A block of weights stays in L2 while six rows at a time, in L1, pass over it, so rows are never
// packed and results are written in order.

namespace boxcar::cpu {
namespace {

// Half of the smallest L2 that servers have.
constexpr int64_t kBlockFloats = 64 << 10;
// The processors that pair have more, and each block of columns scales its rows anew.
constexpr int64_t kPairedBlockFloats = 128 << 10;
constexpr int64_t kPiecesPerThread = 6;

}  // namespace

Piece piece_for(const PackedMatrix& layout, int64_t rows, int threads, int64_t widest) {
  const int64_t width = layout.panel_width;
  const int64_t most_columns = std::clamp(
      (layout.is_paired() ? kPairedBlockFloats : kBlockFloats) / layout.block_depth / width * width,
      width, widest);
  Piece piece = {even_part(rows, kMostPieceRows, simd::kTileRows),
                 even_part(layout.columns, most_columns, width)};
  // Halve the longer side until every thread has several pieces, so that none waits long. Weights
  // that do not stay in L2 are fetched for each piece, and then fewer and taller ones are better.
  const auto count = [&] {
    return ceil_div(rows, piece.rows) * ceil_div(layout.columns, piece.columns);
  };
  const int64_t narrowest = layout.is_paired() ? 4 * width : width;
  while (threads > 1 && count() < threads * kPiecesPerThread) {
    const bool heavy = layout.depth * piece.columns > kBlockFloats;
    const bool can_narrow = piece.columns > narrowest;
    if (piece.rows > (heavy && count() % threads == 0 ? 16 : 4) * simd::kTileRows &&
        (!can_narrow || (!heavy && (piece.rows >= piece.columns || layout.is_paired())))) {
      piece.rows = round_up(piece.rows / 2, simd::kTileRows);
    } else if (can_narrow) {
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
  const int64_t down = ceil_div(product.rows, piece.rows);
  // Where the weights outweigh the rows, a thread keeps to its own columns.
  const bool by_columns = product.rows <= 4 * layout.columns;

  parallel_for(down * across, [&](int64_t index, int thread) {
    const int64_t column = (by_columns ? index / down : index % across) * piece.columns;
    const int64_t first_row = (by_columns ? index % down : index / across) * piece.rows;
    const int64_t end_row = std::min(product.rows, first_row + piece.rows);
    float* buffer = dense_scratch(layout).of(product.io.scratch, thread);
    const Residual& residual = product.residual;

    simd::GemmRows job;
    job.columns = std::min(piece.columns, layout.columns - column);
    job.bias = layer.bias + column;
    job.adds_last = layer.adds_last;
    job.c_step = job.c_ahead = simd::kTileRows * product.output_stride;
    job.residual_step = simd::kTileRows * residual.pitch();
    for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
      const int64_t count = layout.depth_from(start);
      const int64_t next = start + count;
      job.b = layer.weights + layout.offset(start, column);
      job.accumulate = start > 0;
      if (next == layout.depth) job.activation = layer.activation;
      const bool adds = residual.defined() && (layer.adds_last ? next == layout.depth : start == 0);
      WeightsAhead ahead(next < layout.depth ? layer.weights + layout.offset(next, column) : job.b,
                         layout.depth_from(next) * job.columns, end_row - first_row);

      for (RowRange rows{first_row, end_row, product.listed}; rows.first < end_row;
           rows.first += job.tiles * simd::kTileRows) {
        product.input.fill(job, rows, start, count, buffer);
        if (adds && !residual.aligned()) job.tiles = 1;
        for (int r = 0; r < simd::kTileRows; ++r) {
          job.c[r] = product.output + rows.pixel(r) * product.output_stride + column;
          job.residual[r] = adds ? residual(rows.pixel(r)) + column : nullptr;
        }
        job.b_ahead = ahead.take(job.tiles);
        layer.loops_among(product.loops).multiply(job);
      }
    }
  });
}

}  // namespace boxcar::cpu
