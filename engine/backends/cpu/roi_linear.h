#pragma once

#include "engine/backends/cpu/gemm.h"
#include "engine/backends/cpu/rescaler.h"

// Pooling and the layer after it are both linear, so they can go in either order. Pooling first
// multiplies each bin's weights by every region. Multiplying first does so by every cell that the
// bin reads in any region, and pools the products. That is less work where many regions crowd onto
// a coarse map, as in MobileNet. Each image takes its own cheaper way.

namespace boxcar::cpu {

/// What a RoiLinear does differently on floats and on codes.
struct RoiProduct {
  GemmLayer layer;  ///< No bin's weights lie across two blocks.
  simd::GemmLoops gemm;
  decltype(simd::PixelLoops::weighted_sum) pool_products;
  Rescaler ending;  ///< From those, as floats.

  /// The whole result for some regions of an image. `inputs` are RoiAlign's, and `pooled` has room
  /// for a word of each region and each place in the depth.
  std::function<void(const std::vector<TensorView>& inputs, int64_t image, Interval regions,
                     float* pooled, void* output, const Operands& io)>
      pool_first;
  ThreadScratch scratch{0};  ///< For that.

  // Only for codes.
  decltype(simd::NarrowGemmLoops::make_words) make_words = nullptr;
  Tensor starts;  ///< Of the sums of each bin: [bins, padded columns].
};

Step roi_linear_step(const std::string& name, const RoiAlign& pool, const RoiProduct& product,
                     const Loops& loops, const Signature& signature);

}  // namespace boxcar::cpu
