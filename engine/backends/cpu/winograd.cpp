#include "engine/backends/cpu/winograd.h"

#include <utility>

namespace boxcar::cpu {

Kernel Winograd::kernel(std::string name, std::shared_ptr<const Winograd> winograd) {
  return [name = std::move(name), winograd = std::move(winograd)](const Signature& signature) {
    Step step{name, [&self = *winograd](const Operands& io) { self.run(io); },
              winograd->scratch().bytes(signature.threads), kResidual};
    step.takes_part = takes_channels;
    return step;
  };
}

void Winograd::run(const Operands& io) const {
  const MapShape out(io.outputs[0].shape());
  const int64_t tiles = io.rows() * ceil_div(out.height, side_) * ceil_div(out.width, side_);
  if (tiles == 0) return;
  io.count(tiles * positions() * io.inputs[kInput].dim(1) * out.channels);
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

  parallel_for(groups * shares, [&](int64_t index, int thread) {
    const auto tile_of = [&](int64_t group) {
      return std::min(tiles, group * bands / groups * simd::kTileRows);
    };
    const int64_t first_tile = tile_of(index / shares);
    Piece piece{first_tile, tile_of(index / shares + 1) - first_tile, 0, 0};
    float* inputs = scratch().of(io.scratch, thread);
    float* products = inputs + positions() * input_stride();
    transform_inputs(piece, io, inputs);
    const int64_t depth = weights_->layout.depth;
    const int64_t spare = round_up(piece.tiles, simd::kTileRows) - piece.tiles;
    for (int position = 0; spare > 0 && position < positions(); ++position)
      std::fill_n(inputs + position * input_stride() + piece.tiles * depth, spare * depth, 0.0F);
    const int64_t share = index % shares;
    for (int64_t chunk = share * chunks / shares; chunk < (share + 1) * chunks / shares; ++chunk) {
      piece.first_column = chunk * kChunkColumns;
      piece.columns = std::min(kChunkColumns, out.channels - piece.first_column);
      multiply(piece, inputs, products);
      transform_outputs(piece, products, io);
    }
  });
}

void Winograd::multiply(const Piece& piece, const float* inputs, float* products) const {
  const int64_t depth = weights_->layout.depth;
  const float* weights =
      weights_->data.as<float>() + weights_->layout.offset(0, piece.first_column);
  const int64_t floats = piece.columns * depth;

  // The scratch has room for whole register tiles, and the inputs end in zeros.
  simd::GemmRows job{.depth = depth,
                     .columns = piece.columns,
                     .tiles = ceil_div(piece.tiles, simd::kTileRows),
                     .a_step = simd::kTileRows * depth,
                     .c_step = simd::kTileRows * kChunkColumns,
                     .a_ahead = input_stride()};
  for (int position = 0; position < positions(); ++position) {
    job.b = weights + position * weights_->stride();
    const bool last = position + 1 == positions();
    job.b_ahead = {last ? weights + floats : job.b + weights_->stride(),
                   static_cast<size_t>(floats)};
    for (int r = 0; r < simd::kTileRows; ++r) {
      job.a[r] = inputs + position * input_stride() + r * depth;
      job.c[r] = products + position * product_stride() + r * kChunkColumns;
    }
    gemm_.multiply(job);
  }
}

}  // namespace boxcar::cpu
