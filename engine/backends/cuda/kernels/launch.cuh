#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <climits>
#include <cstdint>

#include "engine/backends/cuda/kernels/instructions.cuh"
#include "engine/backends/cuda/runtime/stream.h"
#include "engine/base/anywhere.h"
#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

// A kernel is a struct of its arguments with an operator(), which the two functions below launch.

namespace boxcar::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;
/// A kernel has to ask for more than this.
inline constexpr size_t kUsualSharedBytes = 48 << 10;

/// Kernels count in 32 bits, which a GPU divides several times as fast.
inline int narrow(int64_t count) {
  if (count < INT_MIN || count > INT_MAX) {
    fail(Code::kTooLarge, "a tensor has too many elements for the GPU's kernels; lower max_size");
  }
  return static_cast<int>(count);
}

/// Divides numbers that are not negative, by a product and a shift.
class Divisor {
 public:
  Divisor(int64_t value = 1)
      : value_(narrow(value)),
        shift_(31 + std::bit_width(std::max(value_, 1) - 1U)),
        factor_(static_cast<uint32_t>((uint64_t{1} << shift_) / std::max(value_, 1) + 1)) {}

  BOXCAR_ANYWHERE operator int() const { return value_; }

  /// Returns the remainder, and leaves the quotient in `number`.
  __device__ int take_from(int& number) const {
    const int whole = number;
    number = static_cast<int>(uint64_t{factor_} * static_cast<uint32_t>(whole) >> shift_);
    return whole - number * value_;
  }

 private:
  int value_;
  unsigned shift_;
  uint32_t factor_;
};

/// The block's shared memory, which starts with anything in it. `T` is the kernel's Shared.
template <class T>
__device__ T& shared() {
  return *static_cast<T*>(shared_memory());
}

template <class Body>
__global__ void __launch_bounds__(Body::kThreads) block_kernel(const __grid_constant__ Body body) {
  wait_for_earlier_kernel();
  body(static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x));
}

template <class Body>
constexpr size_t shared_bytes_of() {
  if constexpr (requires { typename Body::Shared; }) return sizeof(typename Body::Shared);
  return 0;
}

/// Calls `body(block, thread)`. A block has Body::kThreads threads, and a Body::Shared if there is
/// such a type, unless fewer threads or only its first bytes are asked for.
template <class Body>
void for_each_block(Stream& stream, int64_t blocks, const Body& body, int threads = Body::kThreads,
                    size_t shared_bytes = shared_bytes_of<Body>()) {
  if (blocks == 0) return;
  const auto kernel = block_kernel<Body>;
  // Code for an older GPU does not wait for the kernel before it, so it must not start early.
  // Before CUDA 12.3, a graph cannot record one that does.
  const bool starts_early = stream.gpu().code_capability >= 90 && CUDART_VERSION >= 12030;
  if (shared_bytes > kUsualSharedBytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shared_bytes_of<Body>())),
          "giving a kernel shared memory");
  }
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(narrow(blocks));
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream.handle();
  config.attrs = &early;
  config.numAttrs = starts_early ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, body), "launching a kernel");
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

/// Combines a value from each of `lanes` threads in a row, which is a power of two. All get the
/// result. Unless `lanes` is 1, the whole warp must call it.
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
