#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/winograd.h"

namespace boxcar::cpu {
namespace {

// The larger tile has nearly twice the weights and wastes more at the edges, so it takes a map
// with at least this side, at the graph's example input, to gain from it.
constexpr int64_t kLargeMap = 64;

WinogradWeights transform_weights(const Tensor& weight, const simd::GemmLoops& gemm,
                                  const simd::WinogradLoops& winograd) {
  const int64_t channels = weight.dim(1);
  const PackedMatrix layout(gemm, channels, weight.dim(0), channels);
  WinogradWeights weights(layout, winograd.positions());
  parallel_for(layout.panels(), [&](int64_t index, int) {
    const int64_t first = index * layout.panel_width;
    const PackedMatrix panel(gemm, channels, std::min(layout.panel_width, layout.columns - first),
                             channels);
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

class FloatWinograd : public Winograd {
 public:
  FloatWinograd(const Conv& op, const Site& site, const simd::WinogradLoops& loops,
                std::shared_ptr<const WinogradWeights> weights)
      : Winograd(op.window, loops.side, site.loops.gemm, std::move(weights)),
        activation_(op.activation),
        adds_last_(op.adds_last),
        loops_(loops),
        bias_(site.input(kBias).constant),
        zeros_(Tensor::zeros({site.input(kWeight).type.shape[1]})) {}

 private:
  void transform_inputs(const Piece& piece, const Operands& io, float* inputs) const override {
    const int64_t channels = zeros_.dim(0);
    simd::WinogradPixels<const float> pixels{};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      find_inputs<float>(piece.first_tile + t, io, zeros_.as<float>(), pixels);
      loops_.transform_input(pixels, channels,
                             loops_.side * row_stride(io.inputs[kInput], channels),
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
  simd::WinogradLoops loops_;
  Tensor bias_;
  Tensor zeros_;  ///< A pixel of padding.
};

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
  auto weights = site.weights.packed(
      site.node.inputs[kWeight], name_for(side),
      [&](const Tensor& weight) { return transform_weights(weight, site.loops.gemm, loops); });
  return Winograd::kernel(site.loops.name(name_for(side)),
                          std::make_shared<FloatWinograd>(op, site, loops, std::move(weights)));
}

}  // namespace boxcar::cpu
