#include <chrono>
#include <map>
#include <mutex>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm_narrow.h"
#include "engine/graph/quantization.h"

namespace boxcar::cpu {
namespace {

// With bytes, Winograd halves the multiplies and has eight times the weights. Layers this wide run
// on small maps, where fetching those costs more than is saved.
constexpr int64_t kTooWideForWinograd = 512;

/// How many times as many products a second this processor does in int16, without VNNI, as in
/// float32: from 1, where one unit does both the multiplies and their sums, to 2.
double time_shorts(const Loops& loops) {
  constexpr int64_t kDepth = 64;
  const int64_t columns = loops.gemm.panel_width;
  const Tensor zeros = Tensor::zeros({kDepth, columns});
  const Tensor sums = Tensor::zeros({simd::kTileRows, columns});
  simd::GemmRows job{.b = zeros.as<float>(), .depth = kDepth, .columns = columns};
  job.a.fill(zeros.as<float>());
  for (int r = 0; r < simd::kTileRows; ++r) job.c[r] = sums.as<float>() + r * columns;

  const std::array ways = {loops.gemm,
                           simd::narrow_gemm_loops(loops.set, simd::Words::kShorts).gemm};
  using Seconds = std::chrono::duration<double>;
  std::array<Seconds, 2> least = {Seconds::max(), Seconds::max()};
  for (int round = 0; round < 40; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 50; ++i) ways[round % 2].multiply(job);
    least[round % 2] =
        std::min<Seconds>(least[round % 2], std::chrono::steady_clock::now() - start);
  }
  return 2 * least[0] / least[1];
}

/// Both give the same sums, but for float32's own rounding.
bool float_winograd_is_faster(const Site& site) {
  if (site.loops.vnni) return false;
  static std::mutex mutex;
  static std::map<InstructionSet, double> gains;
  const std::lock_guard lock(mutex);
  double& gain = gains[site.loops.set];
  if (gain == 0) gain = time_shorts(site.loops);
  // F(6,3) has 1.27 times fewer multiplies than F(4,3). Processors gain 1, or else 1.33 and more,
  // so noise does not tip this and each start chooses alike.
  return winograd_side(site) > simd::ShortWinogradLoops::kSide && gain < 1.17;
}

/// Whether a 3x3 layer is faster in bytes than by Winograd in int16. AMX and Arm's dot products
/// gain more over int16 than the four times that Winograd saves.
bool direct_is_faster(const Loops& loops, const CodedWeights& coded) {
  return words_for(loops, coded.fit_bytes) == simd::Words::kBytes &&
         (loops.amx != nullptr || loops.set == InstructionSet::kBaseline ||
          coded.channels >= kTooWideForWinograd);
}

}  // namespace

Kernel make_coded_layer(const Site& site) {
  const Op& op = site.node.op;
  const auto* conv = std::get_if<Conv>(&op);
  const auto* expansion = std::get_if<ExpandedDepthwise>(&op);
  if (expansion != nullptr ? !can_pack_both(*expansion, site) : !can_pack(site)) return {};
  if (is_depthwise(site.graph, site.node)) return make_coded_depthwise(*conv, site);
  const Grid* input = site.input(kInput).grid.get();
  if (!is_dense(op) || input == nullptr) return {};

  const bool winograd = conv != nullptr && !site.node.live_cells &&
                        suits_winograd(*conv, site.input(kWeight).type.shape);
  if (winograd && float_winograd_is_faster(site)) return {};
  const auto coded = CodedWeights::find(site.input(kWeight).constant, *input);
  if (!coded) return {};
  if (expansion != nullptr) return make_coded_expansion(*expansion, site, *coded);
  if (Kernel stem = conv != nullptr ? make_coded_stem(*conv, site, *coded) : Kernel()) return stem;
  if (winograd && !direct_is_faster(site.loops, *coded)) {
    if (Kernel kernel = make_coded_winograd(*conv, site, *coded)) return kernel;
    // Float32's Winograd beats the direct way in int16, unless that has an instruction of its own.
    if (!site.loops.vnni || site.loops.set == InstructionSet::kBaseline) return {};
  }
  return narrow_kernel(op, NarrowGemm(site, *coded, site.output().grid.get()));
}

}  // namespace boxcar::cpu
