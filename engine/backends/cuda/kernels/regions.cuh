#pragma once

#include "engine/backends/cuda/kernels/data.cuh"

namespace boxcar::cuda {

/// Each image's count of regions.
struct RegionCounts {
  explicit RegionCounts(const TensorView& view)
      : counts(view.as<int32_t>()), images(narrow(view.dim(0))) {}

  __device__ int first_row(int image) const {
    int row = 0;
    for (int n = 0; n < image; ++n) row += counts[n];
    return row;
  }
  /// -1 for a row that is unused.
  __device__ int image_of(int row) const {
    for (int n = 0; n < images; ++n) {
      if ((row -= counts[n]) < 0) return n;
    }
    return -1;
  }

  const int32_t* counts;
  int images;
};

/// Each image's height and width before padding.
struct ImageSizes {
  explicit ImageSizes(const TensorView& view) : sizes(view.as<int32_t>()) {}

  __device__ float height(int image) const { return static_cast<float>(sizes[2 * image]); }
  __device__ float width(int image) const { return static_cast<float>(sizes[2 * image + 1]); }

  const int32_t* sizes;
};

}  // namespace boxcar::cuda
