#pragma once

#include <memory>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/packed_matrix.h"

namespace boxcar::cpu {

/// Rows times a layer's packed weights, with its bias, residual and activation.
///
/// A block of weights stays in L2 while six rows at a time, in L1, pass over it, so rows are never
/// packed and results are written in order. Each sum runs along the depth from first to last: no
/// result depends on the batch or the thread count.
class Gemm {
 public:
  /// For a Conv or a Linear. A row holds a window's taps in order, each with all its channels.
  explicit Gemm(const Site& site);

  ThreadScratch scratch() const { return {simd::kTileRows * weights_->layout.block_depth}; }
  int64_t depth() const { return weights_->layout.depth; }
  int64_t columns() const { return weights_->layout.columns; }

  /// `source(row, first, count, buffer)` returns that part of a row, which it may gather in
  /// `buffer`; given no buffer it returns null instead. `residual(row)` returns null for none.
  template <class Source, class Residual>
  void run(int64_t rows, const Source& source, const Residual& residual, const Operands& io) const;

 private:
  struct Weights {
    PackedMatrix layout;
    Tensor data;
  };
  /// The extent of one thread's piece of the result.
  struct Piece {
    int64_t rows;
    int64_t columns;
  };
  Piece piece_for(int64_t rows, int threads) const;

  simd::GemmLoops loops_;
  Activation activation_;
  std::shared_ptr<const Weights> weights_;
  Tensor bias_;
};

template <class Source, class Residual>
void Gemm::run(int64_t rows, const Source& source, const Residual& residual,
               const Operands& io) const {
  if (rows == 0) return;
  const PackedMatrix& layout = weights_->layout;
  const Piece piece = piece_for(rows, ThreadScope::threads());
  const int64_t across = ceil_div(layout.columns, piece.columns);

  parallel_for(ceil_div(rows, piece.rows) * across, [&](int64_t index, int thread) {
    const int64_t column = index % across * piece.columns;
    const int64_t first_row = index / across * piece.rows;
    const int64_t end_row = std::min(rows, first_row + piece.rows);
    float* buffer = scratch().of(io.scratch, thread);
    float* output = io.outputs[0].as<float>() + column;
    std::array<const float*, simd::kTileRows> next{};

    simd::GemmRows job;
    job.columns = std::min(piece.columns, layout.columns - column);
    job.bias = bias_.as<float>() + column;
    for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
      job.b = weights_->data.as<float>() + layout.offset(start, column);
      job.depth = layout.depth_from(start);
      job.accumulate = start > 0;
      const bool last = start + job.depth == layout.depth;
      if (last) job.activation = activation_;

      for (int64_t tile = first_row; tile < end_row; tile += simd::kTileRows) {
        size_t known = 0;
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t row = std::min(tile + r, end_row - 1);
          job.a[r] = source(row, start, job.depth, buffer + r * job.depth);
          job.c[r] = output + row * layout.columns;
          if (const float* term = last ? residual(row) : nullptr) job.residual[r] = term + column;
          if (row + simd::kTileRows >= rows) continue;
          next[known] = source(row + simd::kTileRows, start, job.depth, nullptr);
          known += next[known] != nullptr ? 1 : 0;
        }
        job.ahead = {next.data(), known};
        loops_.multiply(job);
      }
    }
  });
}

}  // namespace boxcar::cpu
