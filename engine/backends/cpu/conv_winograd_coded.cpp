#include <atomic>
#include <limits>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm_narrow.h"
#include "engine/backends/cpu/winograd.h"

// F(4x4, 3x3) on codes. Both transforms fit in int16 without rounding, so the products are exact.
// They take half the instructions that the direct way takes with bytes, and a quarter of those that
// it takes without VNNI.

namespace boxcar::cpu {
namespace {

using ShortLoops = simd::ShortWinogradLoops;
constexpr int kInputSide = ShortLoops::kSide + 2;
constexpr int kPositions = kInputSide * kInputSide;

/// The furthest from zero that a transformed input can be, at a position. A line of the transform
/// has these sums of magnitudes, and all but the second are half positive and half negative.
int64_t largest_input(int position) {
  constexpr std::array<int64_t, kInputSide> kMagnitudes = {10, 10, 10, 6, 6, 10};
  const int i = position / kInputSide;
  const int j = position % kInputSide;
  return Grid::kLastCode * (i == 1 && j == 1 ? 68 : kMagnitudes[i] * kMagnitudes[j] / 2);
}

/// One position of one filter, for all its channels. Returns whether any sum stays within int32.
bool transform_filter(const int16_t* filter, int64_t channels, int position, int16_t* result) {
  std::fill_n(result, channels, 0);
  for (int tap = 0; tap < 9; ++tap) {
    const int factor = ShortLoops::kWholeWeights[position / kInputSide][tap / 3] *
                       ShortLoops::kWholeWeights[position % kInputSide][tap % 3];
    for (int64_t first = 0; factor != 0 && first < channels;
         first += ShortLoops::kChannelMultiple) {
      // Of a fixed length, and on a copy, so that it is vectorised.
      std::array<int16_t, ShortLoops::kChannelMultiple> codes;
      std::copy_n(filter + tap * channels + first, codes.size(), codes.begin());
      for (int c = 0; c < std::ssize(codes); ++c) {
        result[first + c] = static_cast<int16_t>(result[first + c] + factor * codes[c]);
      }
    }
  }
  int64_t magnitude = 0;
  for (int64_t c = 0; c < channels; ++c) magnitude += std::abs(result[c]);
  return magnitude * largest_input(position) <= std::numeric_limits<int32_t>::max();
}

std::optional<WinogradWeights> transform_weights(const CodedWeights& coded,
                                                 const simd::GemmLoops& gemm) {
  const int64_t channels = coded.channels;
  const PackedMatrix layout(gemm, channels / 2, std::ssize(coded.steps), channels / 2);
  WinogradWeights weights(layout, kPositions);
  std::atomic<bool> exact = true;
  parallel_for(kPositions, [&](int64_t position, int) {
    std::vector<int16_t> filters(layout.columns * channels);
    for (int64_t k = 0; k < layout.columns; ++k) {
      if (!transform_filter(coded.filter(k), channels, static_cast<int>(position),
                            &filters[k * channels])) {
        exact = false;
      }
    }
    for (int64_t panel = 0; panel < layout.panels(); ++panel) {
      layout.pack_panel(panel, weights.data.as<float>() + position * weights.stride(),
                        [&](int64_t word, int64_t k) {
                          const int16_t* pair = &filters[k * channels + 2 * word];
                          return word_of(std::array{pair[0], pair[1]});
                        });
    }
  });
  if (!exact) return std::nullopt;
  return weights;
}

class CodedWinograd : public Winograd {
 public:
  CodedWinograd(const Conv& op, const Site& site, const CodedWeights& coded,
                const simd::GemmLoops& gemm, std::shared_ptr<const WinogradWeights> weights)
      : Winograd(op.window, ShortLoops::kSide, gemm, std::move(weights)),
        loops_(simd::short_winograd_loops(site.loops.set)),
        zeros_(zero_pixels(*site.input(kInput).grid, coded.channels, 1)),
        ending_(layer_ending(site, coded.sums(site).as_floats(), site.output().grid.get())) {}

 private:
  void transform_inputs(const Piece& piece, const Operands& io, float* inputs) const override {
    const int64_t channels = std::ssize(zeros_);
    simd::WinogradPixels<const uint8_t> pixels{};
    for (int64_t t = 0; t < piece.tiles; ++t) {
      find_inputs(piece.first_tile + t, io, zeros_.data(), pixels);
      loops_.transform_input(pixels, zeros_.data(), channels,
                             ShortLoops::kSide * row_stride(io.inputs[kInput], channels),
                             inputs + t * channels / 2, input_stride());
    }
  }

  void transform_outputs(const Piece& piece, const float* products,
                         const Operands& io) const override {
    constexpr int64_t kPixels = int64_t{ShortLoops::kSide} * ShortLoops::kSide;
    const MapShape out(io.outputs[0]);
    const Residual residual(io);
    alignas(kAlignment) std::array<float, kPixels * kChunkColumns> sums;
    std::array<simd::RescaleRow, kPixels> rows;
    for (int64_t t = 0; t < piece.tiles; ++t) {
      loops_.transform_output(products + t * kChunkColumns, product_stride(), piece.columns,
                              sums.data());
      size_t count = 0;
      each_output(piece.first_tile + t, out, [&](int64_t i, int64_t pixel) {
        const int64_t element = pixel * out.pitch + piece.first_column;
        rows[count++] = {&sums[i * piece.columns], residual.at(pixel, piece.first_column),
                         io.outputs[0].as<std::byte>() + element * ending_.output_bytes()};
      });
      ending_({rows.data(), count}, piece.first_column, piece.columns);
    }
  }

  ShortLoops loops_;
  std::vector<uint8_t> zeros_;  ///< A pixel of padding.
  Rescaler ending_;
};

}  // namespace

Kernel make_coded_winograd(const Conv& op, const Site& site, const CodedWeights& coded) {
  if (coded.channels % ShortLoops::kChannelMultiple != 0) return {};
  const simd::GemmLoops gemm =
      simd::narrow_gemm_loops(site.loops.set, words_for(site.loops, /*fit_bytes=*/false)).gemm;
  const ValueId weight = site.node.inputs[kWeight];
  const std::string form = form_on_grid("winograd", *site.input(kInput).grid);
  std::optional<WinogradWeights> transformed;
  if (!site.weights.has(weight, form)) {
    transformed = transform_weights(coded, gemm);
    if (!transformed) return {};
  }
  auto weights =
      site.weights.packed(weight, form, [&](const Tensor&) { return transformed.value(); });
  return Winograd::kernel(
      site.loops.name(site.loops.vnni ? "winograd4x3_int8_vnni" : "winograd4x3_int8"),
      std::make_shared<CodedWinograd>(op, site, coded, gemm, std::move(weights)));
}

}  // namespace boxcar::cpu
