#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/packed_matrix.h"

// Winograd's F(4x4, 3x3) does 2.25 multiplies for an output, and F(6x6, 3x3) does 1.78, where the
// direct way does 9. A thread transforms a group of tiles into its own scratch, multiplies each of
// a tile's positions by weights transformed at load, and transforms back.

namespace boxcar::cpu {
namespace {

// The larger tile has nearly twice the weights and wastes more at the edges, so it takes a map
// with at least this side, at the graph's example input, to gain from it.
constexpr int64_t kLargeMap = 64;
// More tiles reuse each weight more often; fewer keep the scratch in cache.
constexpr int64_t kMostTiles = 48;
// The weights that are in use, and those being fetched, both stay in L2.
constexpr int64_t kChunkColumns = 64;

/// One line more than `floats`, so that the positions fall in different cache sets.
int64_t skewed(int64_t floats) { return floats + simd::kWidestLanes; }

struct Weights {
  PackedMatrix layout;  ///< Of one position.
  Tensor data;

  int64_t stride() const { return skewed(layout.size()); }
};

Weights transform_weights(const Tensor& weight, const Loops& loops,
                          const simd::WinogradLoops& winograd) {
  const int64_t channels = weight.dim(1);
  const PackedMatrix layout(loops.gemm, channels, weight.dim(0), channels);
  Weights weights{layout, Tensor(f32({winograd.positions(), skewed(layout.size())}))};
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
    winograd.transform_weights(taps.data(), panel.size(),
                               weights.data.as<float>() + layout.offset(0, first),
                               weights.stride());
  });
  return weights;
}

std::string name_for(int side) { return "winograd" + std::to_string(side) + "x3"; }

int side_for(const Site& site) {
  // A head that runs on every level of a pyramid keeps one copy of its weights.
  if (site.weights.has(site.node.inputs[kWeight], name_for(6))) return 6;
  if (!site.input(kInput).typed) return 4;
  const MapShape in(site.input(kInput).type.shape);
  return std::min(in.height, in.width) >= kLargeMap ? 6 : 4;
}

class Winograd {
 public:
  Winograd(const Conv& op, const Site& site)
      : op_(op),
        loops_(site.loops),
        winograd_(simd::winograd_loops(loops_.set, side_for(site))),
        bias_(site.input(kBias).constant) {
    weights_ = site.weights.packed(site.node.inputs[kWeight], name(), [&](const Tensor& weight) {
      return transform_weights(weight, loops_, winograd_);
    });
    zeros_ = Tensor::zeros({weights_->layout.depth});
  }

  Step operator()(const Signature& signature) const {
    return {loops_.name(name()), [this](const Operands& io) { run(io); },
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
    Corner(int64_t tile, const MapShape& out, int64_t side) {
      const int64_t line = tile / ceil_div(out.width, side);
      n = line / ceil_div(out.height, side);
      y = line % ceil_div(out.height, side) * side;
      x = tile % ceil_div(out.width, side) * side;
    }
    int64_t n, y, x;
  };

  std::string name() const { return name_for(winograd_.side); }
  int64_t input_stride() const { return skewed(kMostTiles * weights_->layout.depth); }
  static int64_t product_stride() { return skewed(kMostTiles * kChunkColumns); }
  ThreadScratch scratch() const {
    return {winograd_.positions() * (input_stride() + product_stride())};
  }

  void run(const Operands& io) const {
    const MapShape out(io.outputs[0].shape());
    const int64_t tiles =
        io.rows() * ceil_div(out.height, winograd_.side) * ceil_div(out.width, winograd_.side);
    if (tiles == 0) return;
    io.count(tiles * winograd_.positions() * weights_->layout.depth * out.channels);
    // Tiles are dealt out in whole register tiles. Where there are too few groups to keep the
    // threads even, they share a group's channels, and each transforms its input. Only then do the
    // groups shrink, since each has to read all the weights.
    const int64_t threads = ThreadScope::threads();
    const int64_t bands = ceil_div(tiles, simd::kTileRows);
    const int64_t chunks = ceil_div(out.channels, kChunkColumns);
    int64_t groups = ceil_div(bands, kMostTiles / simd::kTileRows);
    int64_t shares = 1;
    while (2 * shares <= chunks && groups * shares < 4 * threads &&
           groups * shares % threads != 0) {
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
      float* products = inputs + winograd_.positions() * input_stride();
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
    simd::WinogradPixels<const float> pixels{};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      const Corner corner(piece.first_tile + t, out, winograd_.side);
      const int64_t top = op_.window.source(corner.y, 0);
      const int64_t left = op_.window.source(corner.x, 0);
      auto pixel = pixels.begin();
      for (int64_t y = top; y < top + winograd_.side + 2; ++y) {
        for (int64_t x = left; x < left + winograd_.side + 2; ++x) {
          const bool inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
          *pixel++ = inside ? io.inputs[kInput].as<float>() + in.offset(corner.n, y, x)
                            : zeros_.as<float>();
        }
      }
      winograd_.transform_input(pixels, in.channels, winograd_.side * in.channels,
                                inputs + t * in.channels, input_stride());
    }
  }

  void multiply(const Piece& piece, const float* inputs, float* products) const {
    const int64_t depth = weights_->layout.depth;
    const float* weights =
        weights_->data.as<float>() + weights_->layout.offset(0, piece.first_column);
    const int64_t bands = ceil_div(piece.tiles, simd::kTileRows);

    simd::GemmRows job{.depth = depth, .columns = piece.columns, .a_ahead = input_stride()};
    for (int position = 0; position < winograd_.positions(); ++position) {
      job.b = weights + position * weights_->stride();
      const bool last = position + 1 == winograd_.positions();
      WeightsAhead ahead(last ? weights + piece.columns * depth : job.b + weights_->stride(),
                         piece.columns * depth, piece.tiles);
      for (int64_t band = 0; band < bands; ++band) {
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t tile = std::min(band * simd::kTileRows + r, piece.tiles - 1);
          job.a[r] = inputs + position * input_stride() + tile * depth;
          job.c[r] = products + position * product_stride() + tile * kChunkColumns;
        }
        job.b_ahead = ahead.take();
        loops_.gemm.multiply(job);
      }
    }
  }

  void transform_outputs(const Piece& piece, const float* products, const Operands& io) const {
    const MapShape out(io.outputs[0].shape());
    const Residual residual(io);
    simd::WinogradOutput tile{.bias = bias_.as<float>() + piece.first_column,
                              .ahead = winograd_.side * out.channels,
                              .activation = op_.activation};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      const Corner corner(piece.first_tile + t, out, winograd_.side);
      for (int64_t y = corner.y, i = 0; y < corner.y + winograd_.side; ++y) {
        for (int64_t x = corner.x; x < corner.x + winograd_.side; ++x, ++i) {
          tile.pixels[i] = nullptr;
          if (y >= out.height || x >= out.width) continue;
          const int64_t pixel = (corner.n * out.height + y) * out.width + x;
          tile.pixels[i] = io.outputs[0].as<float>() + pixel * out.channels + piece.first_column;
          if (residual.defined()) tile.residual[i] = residual(pixel) + piece.first_column;
        }
      }
      winograd_.transform_output(products + t * kChunkColumns, product_stride(), piece.columns,
                                 tile);
    }
  }

  Conv op_;
  Loops loops_;
  simd::WinogradLoops winograd_;
  Tensor bias_;
  Tensor zeros_;  ///< A pixel of padding.
  std::shared_ptr<const Weights> weights_;
};

}  // namespace

Kernel make_winograd_conv(const Conv& op, const Site& site) { return Winograd(op, site); }

}  // namespace boxcar::cpu
