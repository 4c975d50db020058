#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/winograd.h"

namespace boxcar::cpu {
namespace {

// The larger tile has nearly twice the weights and wastes more at the edges, so it takes a map
// with at least this side, at the graph's example input, to gain from it.
constexpr int64_t kLargeMap = 64;
constexpr int64_t kTaps = 9;

/// The filters as they are. Each panel's nine taps lie together.
WinogradWeights pack_taps(const Tensor& weight, const simd::GemmLoops& gemm) {
  const int64_t channels = weight.dim(1);
  const PackedMatrix layout(gemm, channels, weight.dim(0), channels);
  WinogradWeights taps(layout, kTaps);
  parallel_for(layout.panels(), [&](int64_t index, int) {
    const int64_t first = index * layout.panel_width;
    const PackedMatrix panel(gemm, channels, std::min(layout.panel_width, layout.columns - first),
                             channels);
    float* own = taps.data.as<float>() + kTaps * layout.offset(0, first);
    for (int tap = 0; tap < kTaps; ++tap) {
      panel.pack_panel(0, own + tap * panel.size(), [&](int64_t c, int64_t k) {
        return flush_denormal(weight.as<float>()[((first + k) * channels + c) * kTaps + tap]);
      });
    }
  });
  return taps;
}

void transform_taps(const WinogradWeights& taps, const simd::WinogradLoops& loops, float* terms) {
  const PackedMatrix& layout = taps.layout;
  parallel_for(layout.panels(), [&](int64_t panel, int) {
    const int64_t begin = layout.offset(0, panel * layout.panel_width);
    const int64_t end = std::min(layout.size(), begin + layout.panel_width * layout.depth);
    loops.transform_weights(taps.data.as<float>() + kTaps * begin, end - begin, terms + begin,
                            taps.stride());
  });
}

WinogradWeights transform_weights(const WinogradWeights& taps, const simd::WinogradLoops& loops) {
  WinogradWeights weights(taps.layout, loops.positions());
  transform_taps(taps, loops, weights.data.as<float>());
  return weights;
}

WinogradWeights transform_strided_weights(const Tensor& weight, const simd::GemmLoops& gemm) {
  constexpr auto& kFactors = simd::kStridedWinogradWeights;
  constexpr auto kSize = std::ssize(kFactors);
  const int64_t channels = weight.dim(1);
  WinogradWeights weights(PackedMatrix(gemm, channels, weight.dim(0), channels), kSize * kSize);
  const std::vector<WinogradPosition> positions = winograd_positions(kSize, 2);
  parallel_for(std::ssize(positions), [&](int64_t index, int) {
    const WinogradPosition& position = positions[index];
    const int64_t depth = position.rows * position.columns * channels;
    std::vector<float> matrix(depth * weight.dim(0));
    for (int64_t own = 0; own < position.rows * position.columns; ++own) {
      const auto& down = kFactors[position.first_term / kSize + own / position.columns];
      const auto& across = kFactors[position.first_term % kSize + own % position.columns];
      for (int tap = 0; tap < 9; ++tap) {
        const float factor = down[tap / 3] * across[tap % 3];
        for (int64_t k = 0; factor != 0 && k < weight.dim(0); ++k) {
          const float* taps = weight.as<float>() + k * channels * 9 + tap;
          float* sums = &matrix[k * depth + own * channels];
          for (int64_t c = 0; c < channels; ++c) sums[c] += factor * flush_denormal(taps[9 * c]);
        }
      }
    }
    const PackedMatrix layout(gemm, depth, weight.dim(0), depth);
    for (int64_t panel = 0; panel < layout.panels(); ++panel) {
      layout.pack_panel(panel, weights.data.as<float>() + position.first_weights * weights.stride(),
                        [&](int64_t row, int64_t k) { return matrix[k * depth + row]; });
    }
  });
  return weights;
}

std::string name_for(int side) { return "winograd" + std::to_string(side) + "x3"; }

class FloatWinograd : public Winograd {
 public:
  FloatWinograd(const Conv& op, const Site& site, const simd::WinogradLoops& loops,
                std::shared_ptr<const WinogradWeights> weights)
      : Winograd(op.window, loops.side, site.loops.gemm, std::move(weights)),
        activation_(op.activation),
        adds_last_(op.adds_last),
        step_(loops.side * op.window.stride),
        loops_(loops),
        bias_(site.input(kBias).constant),
        zeros_(Tensor::zeros({site.input(kWeight).type.shape[1]})) {}

 private:
  bool has_only_taps() const { return weights().data.dim(0) == kTaps; }

  ThreadScratch room_for_weights() const override {
    return {has_only_taps() ? loops_.positions() * weights().stride() : 0};
  }

  const float* transformed_weights(float* room) const override {
    if (!has_only_taps()) return weights().data.as<float>();
    transform_taps(weights(), loops_, room);
    return room;
  }

  void transform_inputs(const Piece& piece, const Operands& io, float* inputs) const override {
    const int64_t channels = zeros_.dim(0);
    simd::WinogradPixels<const float> pixels{};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      find_inputs<float>(piece.first_tile + t, io, zeros_.as<float>(), pixels);
      loops_.transform_input(pixels, channels, step_ * row_stride(io.inputs[kInput], channels),
                             inputs + t * channels, input_stride());
    }
  }

  void transform_outputs(const Piece& piece, const float* products,
                         const Operands& io) const override {
    const MapShape out(io.outputs[0]);
    const Residual residual(io);
    simd::WinogradOutput tile{.bias = bias_.as<float>() + piece.first_column,
                              .ahead = loops_.side * out.pitch,
                              .adds_last = adds_last_,
                              .activation = activation_};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      tile.pixels.fill(nullptr);
      each_output(piece.first_tile + t, out, [&](int64_t i, int64_t pixel) {
        tile.pixels[i] = io.outputs[0].as<float>() + pixel * out.pitch + piece.first_column;
        if (residual.defined()) tile.residual[i] = residual(pixel) + piece.first_column;
      });
      loops_.transform_output(products + t * kChunkColumns, product_stride(), piece.columns, tile);
    }
  }

  Activation activation_;
  bool adds_last_;
  int64_t step_;  ///< The input pixels from a tile to the next.
  simd::WinogradLoops loops_;
  Tensor bias_;
  Tensor zeros_;  ///< A pixel of padding.
};

/// Transformed weights take four or seven times the memory. Where that is megabytes, and a run has
/// tiles enough that making them again is a small share of its work, they are not kept. That
/// costs a ResNet-50 with a pyramid 1% of its time, and saves a fifth of its memory. A YOLO's
/// layers, which end in SiLU, run on smaller maps and would lose more than they save.
bool transforms_in_each_run(const Conv& op, const Site& site, const simd::WinogradLoops& loops) {
  constexpr int64_t kLeastFloats = 1 << 20;
  constexpr int64_t kLeastTiles = 64;
  if (!site.output().typed || op.activation == Activation::kSilu) return false;
  const Shape& filter = site.input(kWeight).type.shape;
  const MapShape out(site.output().type.shape);
  return filter[0] * filter[1] * loops.positions() >= kLeastFloats &&
         ceil_div(out.height, loops.side) * ceil_div(out.width, loops.side) >= kLeastTiles;
}

}  // namespace

int winograd_side(const Site& site) {
  // A head that runs on every level of a pyramid keeps one copy of its weights.
  if (site.weights.has(site.node.inputs[kWeight], name_for(6))) return 6;
  if (!site.input(kInput).typed) return 4;
  const MapShape in(site.input(kInput).type.shape);
  return std::min(in.height, in.width) >= kLargeMap ? 6 : 4;
}

Kernel make_winograd_conv(const Conv& op, const Site& site) {
  const int side = winograd_side(site);
  const simd::WinogradLoops loops = simd::winograd_loops(site.loops.set, side);
  auto weights =
      site.weights.packed(site.node.inputs[kWeight], name_for(side), [&](const Tensor& weight) {
        WinogradWeights taps = pack_taps(weight, site.loops.gemm);
        if (transforms_in_each_run(op, site, loops)) return taps;
        return transform_weights(taps, loops);
      });
  return Winograd::kernel(site.loops.name(name_for(side)),
                          std::make_shared<FloatWinograd>(op, site, loops, std::move(weights)));
}

Kernel make_strided_winograd_conv(const Conv& op, const Site& site) {
  const std::string name = "winograd4x3_strided";
  auto weights = site.weights.packed(site.node.inputs[kWeight], name, [&](const Tensor& weight) {
    return transform_strided_weights(weight, site.loops.gemm);
  });
  const simd::WinogradLoops loops = simd::strided_winograd_loops(site.loops.set);
  return Winograd::kernel(site.loops.name(name),
                          std::make_shared<FloatWinograd>(op, site, loops, std::move(weights)));
}

}  // namespace boxcar::cpu
