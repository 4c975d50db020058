#include "engine/backends/cpu/winograd.h"

#include <utility>

namespace boxcar::cpu {

std::vector<WinogradPosition> winograd_positions(int64_t size, int stride) {
  std::vector<WinogradPosition> positions;
  int64_t weights = 0;
  for (int64_t y = 0; y < size; y += stride) {
    for (int64_t x = 0; x < size; x += stride) {
      const int64_t rows = std::min<int64_t>(stride, size - y);
      const int64_t columns = std::min<int64_t>(stride, size - x);
      positions.push_back({y * size + x, rows, columns, weights});
      weights += rows * columns;
    }
  }
  return positions;
}

Kernel Winograd::kernel(std::string name, std::shared_ptr<const Winograd> winograd) {
  return [name = std::move(name), winograd = std::move(winograd)](const Signature& signature) {
    Step step{name, [&self = *winograd](const Operands& io) { self.run(io); },
              winograd->room_for_weights().bytes(1) + winograd->scratch().bytes(signature.threads),
              kResidual};
    step.takes_part = takes_channels;
    return step;
  };
}

void Winograd::run(const Operands& io) const {
  const MapShape out(io.outputs[0].shape());
  const int64_t tiles = io.rows() * ceil_div(out.height, side_) * ceil_div(out.width, side_);
  if (tiles == 0) return;
  io.count(tiles * terms() * io.inputs[kInput].dim(1) * out.channels);
  // Tiles are dealt out in whole register tiles. Where there are too few groups to keep the
  // threads even, they share a group's channels, and each transforms its input. Only then do the
  // groups shrink, since each has to read all the weights.
  const int64_t threads = ThreadScope::threads();
  const int64_t bands = ceil_div(tiles, simd::kTileRows);
  const int64_t chunks = ceil_div(out.channels, kChunkColumns);
  int64_t groups = ceil_div(bands, kMostTiles / simd::kTileRows);
  int64_t shares = 1;
  while (2 * shares <= chunks && groups * shares < 4 * threads && groups * shares % threads != 0) {
    shares *= 2;
  }
  if (groups * shares < 4 * threads) {
    groups = std::min(bands, std::max(groups, round_up(groups * shares, threads) / shares));
  }

  const float* weights = transformed_weights(room_for_weights().of(io.scratch, 0));
  std::byte* for_threads = io.scratch + room_for_weights().bytes(1);
  parallel_for(groups * shares, [&](int64_t index, int thread) {
    const auto tile_of = [&](int64_t group) {
      return std::min(tiles, group * bands / groups * simd::kTileRows);
    };
    const int64_t first_tile = tile_of(index / shares);
    Piece piece{first_tile, tile_of(index / shares + 1) - first_tile, 0, 0};
    float* inputs = scratch().of(for_threads, thread);
    float* products = inputs + terms() * input_stride();
    transform_inputs(piece, io, inputs);
    const int64_t depth = weights_->layout.depth;
    const int64_t spare = round_up(piece.tiles, simd::kTileRows) - piece.tiles;
    for (int term = 0; spare > 0 && term < terms(); ++term)
      std::fill_n(inputs + term * input_stride() + piece.tiles * depth, spare * depth, 0.0F);
    const int64_t share = index % shares;
    for (int64_t chunk = share * chunks / shares; chunk < (share + 1) * chunks / shares; ++chunk) {
      piece.first_column = chunk * kChunkColumns;
      piece.columns = std::min(kChunkColumns, out.channels - piece.first_column);
      multiply(piece, inputs, weights, products);
      transform_outputs(piece, products, io);
    }
  });
}

void Winograd::multiply(const Piece& piece, const float* inputs, const float* weights,
                        float* products) const {
  const int64_t depth = weights_->layout.depth;
  const auto weights_of = [&](const WinogradPosition& position, int64_t column) {
    const int64_t floats = position.rows * position.columns * depth;
    return std::span(weights + position.first_weights * weights_->stride() + column * floats,
                     std::min(kChunkColumns, weights_->layout.columns - column) * floats);
  };

  // The scratch has room for whole register tiles, and the inputs end in zeros.
  simd::GemmRows job{.depth = depth,
                     .run_stride = input_stride(),
                     .line_stride = size_ * input_stride(),
                     .columns = piece.columns,
                     .tiles = ceil_div(piece.tiles, simd::kTileRows),
                     .a_step = simd::kTileRows * depth,
                     .c_step = simd::kTileRows * kChunkColumns,
                     .a_ahead = window_.stride * input_stride()};
  for (size_t i = 0; i < positions_.size(); ++i) {
    const WinogradPosition& position = positions_[i];
    job.lines = position.rows;
    job.runs = position.columns;
    job.b = weights_of(position, piece.first_column).data();
    job.b_ahead = i + 1 < positions_.size()
                      ? weights_of(positions_[i + 1], piece.first_column)
                      : weights_of(positions_[0],
                                   (piece.first_column + piece.columns) % weights_->layout.columns);
    for (int r = 0; r < simd::kTileRows; ++r) {
      job.a[r] = inputs + position.first_term * input_stride() + r * depth;
      job.c[r] = products + i * product_stride() + r * kChunkColumns;
    }
    gemm_.multiply(job);
  }
}

}  // namespace boxcar::cpu
