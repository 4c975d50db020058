#pragma once

#include "engine/backends/cuda/kernels/kernels.h"

// Which kernel a dense layer gets. It follows from the shapes and the GPU, and never from a trial,
// so that an image gets the same answer from every worker and every start.

namespace boxcar::cuda {

/// A dense layer as a product.
struct DenseSize {
  int64_t pixels = 0;
  int64_t filters = 0;
  int64_t depth = 0;
  Precision precision = Precision::kF32;
};

/// Whether the tensor cores are so quick that three products there beat one of float32.
bool splits_float32(const Gpu& gpu);

/// For a layer that both can do in one launch: whether NVIDIA's library is quicker than our kernel.
bool suits_library(const DenseSize& size, const Gpu& gpu);

DenseTile tile_for(const DenseSize& size, const Gpu& gpu);

}  // namespace boxcar::cuda
