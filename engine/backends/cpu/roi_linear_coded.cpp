#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/gemm_narrow.h"
#include "engine/backends/cpu/roi_align.h"
#include "engine/backends/cpu/roi_linear.h"

namespace boxcar::cpu {
namespace {

/// What the input's zero codes add to each bin's sums, negated.
Tensor starts_of_bins(const CodedWeights& coded, const PackedMatrix& layout) {
  Tensor starts = Tensor::zeros({coded.taps, layout.padded_columns});
  const std::vector<uint8_t> zeros = zero_pixels(coded.input, coded.channels, 1);
  parallel_for(coded.taps, [&](int64_t bin, int) {
    for (int64_t column = 0; column < layout.columns; ++column) {
      const int16_t* codes = coded.filter(column) + bin * coded.channels;
      int32_t start = 0;
      for (int64_t c = 0; c < coded.channels; ++c) start -= codes[c] * zeros[c];
      starts.as<float>()[bin * layout.padded_columns + column] = std::bit_cast<float>(start);
    }
  });
  return starts;
}

}  // namespace

// The pass has seen to it that all the levels are on one grid, which suits the weights too.
Kernel make_coded_roi_linear(const RoiLinear& op, const Site& site) {
  const SharedGrid grid = site.input(site.node.inputs.size() - 1).grid;
  if (!can_pack(site) || grid == nullptr || site.input(kInput).grid) return {};
  const auto coded = CodedWeights::find(site.input(kWeight).constant, *grid);
  if (!coded) return {};
  const int64_t factors = factors_in(words_for(site.loops, coded->fit_bytes));
  if (coded->channels % factors != 0) return {};

  const Grid* output = site.output().grid.get();
  const NarrowGemm gemm(site, *coded, output, coded->channels / factors);
  const CodedRoiAlign align(op.pool, site.loops, std::vector(op.pool.scales.size(), grid),
                            grid.get(), coded->channels);
  RoiProduct product{gemm.layer(), gemm.loops().gemm, site.loops.codes.weighted_sum_of_sums,
                     layer_ending(site, coded->sums(site).as_floats(), output)};
  product.pool_first = [gemm, align](const std::vector<TensorView>& inputs, int64_t,
                                     Interval regions, float* pooled, void* result,
                                     const Operands& io) {
    align.pool(inputs, regions.first, regions.end, pooled, io);
    gemm.spread(reinterpret_cast<const uint8_t*>(pooled), regions.end - regions.first, result, io);
  };
  product.scratch = {std::max(gemm.scratch().floats, align.scratch().floats)};
  product.make_words = gemm.loops().make_words;
  product.starts = starts_of_bins(*coded, product.layer.layout);
  return [op, product, loops = site.loops](const Signature& signature) {
    return roi_linear_step(loops.vnni ? "roi_linear_int8_vnni" : "roi_linear_int8", op.pool,
                           product, loops, signature);
  };
}

}  // namespace boxcar::cpu
