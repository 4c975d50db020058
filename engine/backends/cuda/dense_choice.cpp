#include "engine/backends/cuda/dense_choice.h"

#include <algorithm>

#include "engine/base/arithmetic.h"

namespace boxcar::cuda {

// On the A100, H100 and B200, NVIDIA rates TF32 at seven times float32 or more. On the rest, twice.
bool splits_float32(const Gpu& gpu) {
  if (gpu.code_capability < 80) return false;
  return gpu.capability == 80 || gpu.capability / 10 == 9 || gpu.capability / 10 == 10;
}

bool suits_library(const DenseSize& size, const Gpu& gpu) {
  if (size.precision == Precision::kF32 && splits_float32(gpu)) return false;
  // A few microseconds' work. A smaller layer's time is that of its launch.
  constexpr int64_t kLeastMultiplyAdds = 4'000'000;
  return size.pixels * size.filters * size.depth >= kLeastMultiplyAdds * gpu.multiprocessors;
}

DenseTile tile_for(const DenseSize& size, const Gpu& gpu) {
  // A block waits on the bytes of its rows. The busiest multiprocessor has a whole number of
  // blocks, and about half a block's time passes before and after those with nothing to overlap it.
  const auto cost = [&](const DenseTile& tile) {
    const int64_t blocks =
        ceil_div(size.pixels, tile.pixels) * ceil_div(size.filters, tile.filters);
    return (2 * ceil_div(blocks, std::max(gpu.multiprocessors, 1)) + 1) *
           (tile.pixels + tile.filters);
  };
  DenseTile best = kDenseTiles[0];
  for (const DenseTile& tile : kDenseTiles) {
    if (tile.suits(size.precision) && tile.shared_bytes() <= gpu.most_shared_bytes &&
        cost(tile) < cost(best))
      best = tile;
  }
  return best;
}

}  // namespace boxcar::cuda
