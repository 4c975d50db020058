#pragma once

// As much of CUDA as Boxcar uses, for the host's compiler. Streams do nothing until one is waited
// for, and then take turns. Device memory is out of the host's reach.

#include <math.h>  // NOLINT(modernize-deprecated-headers): kernels use its global names.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "tests/cuda/emulation/machine.h"
#include "tests/cuda/emulation/threads.h"

#define CUDART_VERSION 13000
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};
struct alignas(8) float2 {
  float x, y;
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
inline void __syncwarp() { boxcar::emulation::meet_warp(nullptr, nullptr); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  boxcar::emulation::expect(mask == ~0U && lanes < 32, "a shuffle is not among a whole warp");
  std::pair<T, int> own(value, lanes);
  boxcar::emulation::meet_warp(&own, [](const boxcar::emulation::Lanes& all) {
    const auto of = [&](int lane) { return static_cast<std::pair<T, int>*>(all[lane]); };
    for (int lane = 0; lane < 32; ++lane) {
      if (const int other = lane ^ of(0)->second; lane < other)
        std::swap(of(lane)->first, of(other)->first);
    }
  });
  return own.first;
}

inline int atomicAdd(int* place, int value) { return std::exchange(*place, *place + value); }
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
  cudaErrorNotReady,
  cudaErrorStreamCaptureInvalidated,
  cudaErrorStubLibrary,
  cudaErrorUnsupportedPtxVersion,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization };
inline constexpr unsigned cudaDeviceScheduleBlockingSync = 4;
inline constexpr unsigned cudaEventBlockingSync = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;
inline constexpr unsigned cudaHostAllocMapped = 2;
inline constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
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
  int multiProcessorCount;
  size_t sharedMemPerBlockOptin;
};

struct cudaFuncAttributes {
  int ptxVersion;
};

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t error);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaSetDeviceFlags(unsigned flags);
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
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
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
/// Likewise, for work that counts as a launch.
void launch(cudaStream_t stream, std::function<void()> work);
/// For one block.
size_t most_shared_bytes();
/// Returns the most that the kernel has been allowed so far.
size_t allow_shared_bytes(const void* kernel, size_t bytes);
}  // namespace boxcar::emulation

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* /*kernel*/) {
  *attributes = {boxcar::emulation::machine().code_capability()};
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  boxcar::emulation::expect(static_cast<size_t>(bytes) <= boxcar::emulation::most_shared_bytes(),
                            "a kernel asks for more shared memory than the GPU has");
  boxcar::emulation::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
  return cudaSuccess;
}

template <class Body>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Body),
                               const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= 4096);
  const unsigned blocks = config->gridDim.x;
  const unsigned threads = config->blockDim.x;
  boxcar::emulation::expect(
      blocks > 0 && threads > 0 && threads <= Body::kThreads && Body::kThreads <= 1024,
      "a launch has no threads, or too many");
  const size_t shared_bytes = config->dynamicSmemBytes;
  boxcar::emulation::expect(shared_bytes <= boxcar::emulation::allow_shared_bytes(
                                                reinterpret_cast<const void*>(kernel), 48 << 10),
                            "a kernel has not asked for that much shared memory");
  // The body is called where it lies. Through the kernel, each thread would copy it.
  boxcar::emulation::launch(config->stream, [=] {
    const auto run = [&] { body(static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x)); };
    boxcar::emulation::run_grid(blocks, threads, run, shared_bytes);
  });
  return cudaSuccess;
}
