#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdint>

#include "engine/backends/cuda/runtime/stream.h"
#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

// A kernel is a struct of its arguments with an operator(), which the two functions below launch.

namespace boxcar::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

/// Kernels count in 32 bits, which a GPU divides several times as fast.
inline int narrow(int64_t count) {
  if (count < INT_MIN || count > INT_MAX) {
    fail(Code::kTooLarge, "a tensor has too many elements for the GPU's kernels; lower max_size");
  }
  return static_cast<int>(count);
}

template <class Body>
__global__ void __launch_bounds__(Body::kThreads) block_kernel(const __grid_constant__ Body body) {
  body(static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x));
}

/// Calls `body(block, thread)`, on Body::kThreads threads a block unless fewer are asked for.
template <class Body>
void for_each_block(Stream& stream, int64_t blocks, const Body& body,
                    int threads = Body::kThreads) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(narrow(blocks));
  config.blockDim = dim3(threads);
  config.stream = stream.handle();
  check(cudaLaunchKernelEx(&config, block_kernel<Body>, body), "launching a kernel");
}

template <class Body>
struct EachIndex {
  static constexpr int kThreads = 256;

  __device__ void operator()(int block, int thread) const {
    if (thread < count - block * kThreads) body(block * kThreads + thread);
  }

  Body body;
  int count;
};

/// Calls `body(index)` on a thread for each index. Each kWarp of them in a row are a warp.
template <class Body>
void for_each(Stream& stream, int64_t count, const Body& body) {
  for_each_block(stream, ceil_div(count, EachIndex<Body>::kThreads),
                 EachIndex<Body>{body, narrow(count)});
}

/// Combines a value from each of `lanes` threads, which are one or a whole warp. All get the
/// result.
template <class T, class Function>
__device__ T across_lanes(int lanes, T value, const Function& function) {
  for (int gap = lanes / 2; gap > 0; gap /= 2) {
    value = function(value, __shfl_xor_sync(kWholeWarp, value, gap));
  }
  return value;
}

__device__ inline float sum_across(int lanes, float value) {
  return across_lanes(lanes, value, [](float a, float b) { return a + b; });
}

__device__ inline float largest_across(int lanes, float value) {
  return across_lanes(lanes, value, [](float a, float b) { return fmaxf(a, b); });
}

}  // namespace boxcar::cuda
