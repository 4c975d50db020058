#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/packed_matrix.h"

// Winograd's F(4x4, 3x3) does 36 multiplies for a tile of 16 outputs, where the direct way does
// 144. A thread transforms a group of tiles into its own scratch, multiplies each of the 36
// positions by weights transformed at load, and transforms back.

namespace boxcar::cpu {
namespace {

constexpr int kPositions = 36;
// More tiles reuse each weight more often; fewer keep the scratch in cache.
constexpr int64_t kMostTiles = 48;
// The weights that are in use, and those being fetched, both stay in L2.
constexpr int64_t kChunkColumns = 64;

/// One line more than `floats`, so that the 36 positions fall in different cache sets.
int64_t skewed(int64_t floats) { return floats + simd::kWidestLanes; }

struct Weights {
  PackedMatrix layout;  ///< Of one position.
  Tensor data;

  int64_t stride() const { return skewed(layout.size()); }
};

Weights transform_weights(const Tensor& weight, const Loops& loops) {
  const int64_t channels = weight.dim(1);
  const PackedMatrix layout(loops.gemm, channels, weight.dim(0), channels);
  Weights weights{layout, Tensor(f32({kPositions, skewed(layout.size())}))};
  parallel_for(layout.panels(), [&](int64_t index, int) {
    const int64_t first = index * layout.panel_width;
    const PackedMatrix panel(loops.gemm, channels,
                             std::min(layout.panel_width, layout.columns - first), channels);
    std::vector<float> taps(9 * panel.size());
    for (int tap = 0; tap < 9; ++tap) {
      panel.pack_panel(0, &taps[tap * panel.size()], [&](int64_t c, int64_t k) {
        return flush_denormal(weight.as<float>()[((first + k) * channels + c) * 9 + tap]);
      });
    }
    loops.winograd.transform_weights(taps.data(), panel.size(),
                                     weights.data.as<float>() + layout.offset(0, first),
                                     weights.stride());
  });
  return weights;
}

class Winograd {
 public:
  Winograd(const Conv& op, const Site& site)
      : op_(op), loops_(site.loops), bias_(site.input(kBias).constant) {
    weights_ = site.weights.packed(
        site.node.inputs[kWeight], "winograd",
        [&](const Tensor& weight) { return transform_weights(weight, loops_); });
    zeros_ = Tensor::zeros({weights_->layout.depth});
  }

  Step operator()(const Signature& signature) const {
    return {loops_.name("winograd4x3"), [this](const Operands& io) { run(io); },
            scratch().bytes(signature.threads), kResidual};
  }

 private:
  /// Some consecutive tiles, and some of their output channels.
  struct Piece {
    int64_t first_tile;
    int64_t tiles;
    int64_t first_column;
    int64_t columns;
  };
  /// A tile's first output pixel.
  struct Corner {
    Corner(int64_t tile, const MapShape& out) {
      const int64_t line = tile / ceil_div(out.width, 4);
      n = line / ceil_div(out.height, 4);
      y = line % ceil_div(out.height, 4) * 4;
      x = tile % ceil_div(out.width, 4) * 4;
    }
    int64_t n, y, x;
  };

  int64_t input_stride() const { return skewed(kMostTiles * weights_->layout.depth); }
  static int64_t product_stride() { return skewed(kMostTiles * kChunkColumns); }
  ThreadScratch scratch() const { return {kPositions * (input_stride() + product_stride())}; }

  void run(const Operands& io) const {
    const MapShape out(io.outputs[0].shape());
    const int64_t tiles = io.rows() * ceil_div(out.height, 4) * ceil_div(out.width, 4);
    if (tiles == 0) return;
    io.count(tiles * kPositions * weights_->layout.depth * out.channels);
    // Tiles are dealt out in whole register tiles. Where there are too few groups to keep the
    // threads even, they share a group's channels, and each transforms its input.
    const int64_t threads = ThreadScope::threads();
    const int64_t bands = ceil_div(tiles, simd::kTileRows);
    const int64_t groups = ceil_div(bands, kMostTiles / simd::kTileRows);
    const int64_t chunks = ceil_div(out.channels, kChunkColumns);
    int64_t shares = 1;
    while (2 * shares <= chunks && groups * shares < 4 * threads &&
           groups * shares % threads != 0) {
      shares *= 2;
    }

    parallel_for(groups * shares, [&](int64_t index, int thread) {
      const auto tile_of = [&](int64_t group) {
        return std::min(tiles, group * bands / groups * simd::kTileRows);
      };
      const int64_t first_tile = tile_of(index / shares);
      Piece piece{first_tile, tile_of(index / shares + 1) - first_tile, 0, 0};
      float* inputs = scratch().of(io.scratch, thread);
      float* products = inputs + kPositions * input_stride();
      transform_inputs(piece, io, inputs);
      const int64_t share = index % shares;
      for (int64_t chunk = share * chunks / shares; chunk < (share + 1) * chunks / shares;
           ++chunk) {
        piece.first_column = chunk * kChunkColumns;
        piece.columns = std::min(kChunkColumns, out.channels - piece.first_column);
        multiply(piece, inputs, products);
        transform_outputs(piece, products, io);
      }
    });
  }

  void transform_inputs(const Piece& piece, const Operands& io, float* inputs) const {
    const MapShape in(io.inputs[kInput].shape());
    const MapShape out(io.outputs[0].shape());
    for (int64_t t = 0; t < piece.tiles; ++t) {
      const Corner corner(piece.first_tile + t, out);
      std::array<const float*, kPositions> pixels{};
      for (int i = 0; i < kPositions; ++i) {
        const int64_t y = op_.window.source(corner.y, i / 6);
        const int64_t x = op_.window.source(corner.x, i % 6);
        const bool inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
        pixels[i] =
            inside ? io.inputs[kInput].as<float>() + in.offset(corner.n, y, x) : zeros_.as<float>();
      }
      loops_.winograd.transform_input(pixels, in.channels, 4 * in.channels,
                                      inputs + t * in.channels, input_stride());
    }
  }

  void multiply(const Piece& piece, const float* inputs, float* products) const {
    const int64_t depth = weights_->layout.depth;
    const float* weights =
        weights_->data.as<float>() + weights_->layout.offset(0, piece.first_column);
    const int64_t bands = ceil_div(piece.tiles, simd::kTileRows);
    const int64_t share = round_up(ceil_div(piece.columns * depth, bands), simd::kWidestLanes);

    simd::GemmRows job{.depth = depth, .columns = piece.columns, .a_ahead = input_stride()};
    for (int position = 0; position < kPositions; ++position) {
      job.b = weights + position * weights_->stride();
      const float* next = position + 1 < kPositions ? job.b + weights_->stride()
                                                    : weights + piece.columns * depth;
      for (int64_t band = 0; band < bands; ++band) {
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t tile = std::min(band * simd::kTileRows + r, piece.tiles - 1);
          job.a[r] = inputs + position * input_stride() + tile * depth;
          job.c[r] = products + position * product_stride() + tile * kChunkColumns;
        }
        job.b_ahead = {next + band * share, static_cast<size_t>(share)};
        loops_.gemm.multiply(job);
      }
    }
  }

  void transform_outputs(const Piece& piece, const float* products, const Operands& io) const {
    const MapShape out(io.outputs[0].shape());
    const Residual residual(io);
    for (int64_t t = 0; t < piece.tiles; ++t) {
      const Corner corner(piece.first_tile + t, out);
      simd::WinogradOutput tile{.bias = bias_.as<float>() + piece.first_column,
                                .ahead = 4 * out.channels,
                                .activation = op_.activation};
      for (int i = 0; i < 16; ++i) {
        const int64_t y = corner.y + i / 4;
        const int64_t x = corner.x + i % 4;
        if (y >= out.height || x >= out.width) continue;
        const int64_t pixel = (corner.n * out.height + y) * out.width + x;
        tile.pixels[i] = io.outputs[0].as<float>() + pixel * out.channels + piece.first_column;
        if (const float* term = residual(pixel)) tile.residual[i] = term + piece.first_column;
      }
      loops_.winograd.transform_output(products + t * kChunkColumns, product_stride(),
                                       piece.columns, tile);
    }
  }

  Conv op_;
  Loops loops_;
  Tensor bias_;
  Tensor zeros_;  ///< A pixel of padding.
  std::shared_ptr<const Weights> weights_;
};

}  // namespace

Kernel make_winograd_conv(const Conv& op, const Site& site) { return Winograd(op, site); }

}  // namespace boxcar::cpu
