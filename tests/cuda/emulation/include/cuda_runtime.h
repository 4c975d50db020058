#pragma once

// As much of CUDA as Boxcar uses, for the host's compiler. Streams do nothing until they are waited
// for, and device memory is out of the host's reach.

#include <math.h>  // NOLINT(modernize-deprecated-headers): kernels use its global names.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "tests/cuda/emulation/threads.h"

#define CUDART_VERSION 13000
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
// One block runs at a time.
#define __shared__ static

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct BuiltIn {
  const unsigned& x;
};
inline constexpr BuiltIn threadIdx{boxcar::emulation::running.thread};
inline constexpr BuiltIn blockIdx{boxcar::emulation::running.block};
inline constexpr BuiltIn blockDim{boxcar::emulation::running.threads};

inline void __syncthreads() { boxcar::emulation::meet_block(false); }
inline int __syncthreads_or(int vote) { return boxcar::emulation::meet_block(vote != 0) ? 1 : 0; }
inline void __syncwarp() { boxcar::emulation::meet_warp(0, 0); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  boxcar::emulation::expect(mask == ~0U && lanes < 32, "a shuffle is not among a whole warp");
  if constexpr (sizeof(T) == 4) {
    const uint64_t bits = boxcar::emulation::meet_warp(std::bit_cast<uint32_t>(value), lanes);
    return std::bit_cast<T>(static_cast<uint32_t>(bits));
  } else {
    return std::bit_cast<T>(boxcar::emulation::meet_warp(std::bit_cast<uint64_t>(value), lanes));
  }
}

inline void atomicMax(int* place, int value) { *place = std::max(*place, value); }
inline void atomicOr(unsigned long long* place, unsigned long long bits) { *place |= bits; }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

enum cudaError_t {
  cudaSuccess,
  cudaErrorAssert,
  cudaErrorECCUncorrectable,
  cudaErrorHardwareStackError,
  cudaErrorIllegalAddress,
  cudaErrorIllegalInstruction,
  cudaErrorInsufficientDriver,
  cudaErrorInvalidAddressSpace,
  cudaErrorInvalidPc,
  cudaErrorLaunchFailure,
  cudaErrorLaunchTimeout,
  cudaErrorMemoryAllocation,
  cudaErrorMisalignedAddress,
  cudaErrorNoDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorStreamCaptureInvalidated,
  cudaErrorStubLibrary,
  cudaErrorUnsupportedPtxVersion,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
inline constexpr unsigned cudaDeviceScheduleYield = 2;
inline constexpr unsigned cudaHostAllocMapped = 2;
inline constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct CUstream_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = cudaGraph_t;
using cudaMemPool_t = void*;
cudaStream_t this_threads_stream();
#define cudaStreamPerThread this_threads_stream()

struct cudaDeviceProp {
  const char* name;
  size_t totalGlobalMem;
  int major;
  int minor;
  int memoryPoolsSupported;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);
inline cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocAsync(void** memory, size_t bytes, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream);
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}

namespace boxcar::emulation {
/// Has the device do `work` in the stream's order.
void enqueue(cudaStream_t stream, std::function<void()> work);
}  // namespace boxcar::emulation

template <class Body>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Body),
                               const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= 4096);
  const unsigned blocks = config->gridDim.x;
  const unsigned threads = config->blockDim.x;
  boxcar::emulation::expect(
      blocks > 0 && threads > 0 && threads <= Body::kThreads && Body::kThreads <= 1024,
      "a launch has no threads, or too many");
  // The body is called where it lies. Through the kernel, each thread would copy it.
  static_cast<void>(kernel);
  boxcar::emulation::enqueue(config->stream, [=] {
    boxcar::emulation::run_grid(blocks, threads, [&] {
      body(static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x));
    });
  });
  return cudaSuccess;
}
