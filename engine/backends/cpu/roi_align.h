#pragma once

#include <vector>

#include "engine/backends/cpu/rescaler.h"

// Bilinear sampling is separable, and a bin's samples often share cells. So each axis gets a short
// list of cells and weights for each bin, and an output pixel is one weighted sum of input pixels.

namespace boxcar::cpu {

struct Tap {
  int64_t cell;
  float weight;
};
using Taps = std::vector<Tap>;

/// The taps of one bin, along an axis of so many `cells`.
void find_taps(const RoiAlign::Bins& bins, int bin, int64_t cells, Taps& taps);

/// Pools one image's regions, from `first` up to `end`, to the start of `output`. `inputs` are
/// RoiAlign's.
void pool_regions(const RoiAlign& op, const simd::PixelLoops& loops,
                  const std::vector<TensorView>& inputs, int64_t image, int64_t first, int64_t end,
                  float* output);

/// Each level has its own grid, or none. A region is pooled in floats, and then rescaled.
class CodedRoiAlign {
 public:
  CodedRoiAlign(const RoiAlign& op, const Loops& loops, const std::vector<SharedGrid>& levels,
                const Grid* output, int64_t channels);

  ThreadScratch scratch() const { return region_; }
  /// As pool_regions(), for regions of any images.
  void pool(const std::vector<TensorView>& inputs, int64_t first, int64_t end, void* output,
            const Operands& io) const;

 private:
  struct Level {
    Rescaler rescaler;
    std::vector<uint8_t> zero;  ///< Empty for floats.
  };

  RoiAlign op_;
  Loops loops_;
  ThreadScratch region_;
  std::vector<Level> levels_;
};

}  // namespace boxcar::cpu
