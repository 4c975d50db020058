#include "engine/backends/cuda/runtime/gpu.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <map>

#include "engine/backends/cuda/runtime/libraries.h"
#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

constexpr int kOldestCapability = 75;
/// What the pool of stream-ordered memory keeps from one run to the next.
constexpr uint64_t kKeptInPool = uint64_t{1} << 30U;

std::atomic<cudaError_t> lasting_error = cudaSuccess;

bool spoils_context(cudaError_t error) {
  constexpr std::array<int, 14> kSpoiling = {
      cudaErrorAssert, cudaErrorECCUncorrectable, cudaErrorHardwareStackError,
      cudaErrorIllegalAddress, cudaErrorIllegalInstruction, cudaErrorInvalidAddressSpace,
      cudaErrorInvalidPc, cudaErrorLaunchFailure, cudaErrorLaunchTimeout,
      cudaErrorMisalignedAddress,
      // Not every CUDA 12 names these: Contained, TensorMemoryLeak, MpsClientTerminated,
      // ExternalDevice.
      226, 721, 810, 911};
  return std::ranges::count(kSpoiling, error) > 0;
}

/// NVIDIA's release notes list this fault for compute capabilities 10.x and 11.x, until the cuBLAS
/// of Toolkit 13.2.
bool overlapping_products_go_wrong(int capability) {
  constexpr size_t kFirstMended = 130300;
  return (capability / 10 == 10 || capability / 10 == 11) && cublas_version() < kFirstMended;
}

}  // namespace

int Gpu::count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    fail(Code::kUnavailable, "there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
         "; install or update it, give a container --gpus all, or use --device cpu");
  }
  if (status == cudaErrorNoDevice) {
    fail(Code::kUnavailable,
         "the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu");
  }
  check(status, "looking for GPUs");
  return count;
}

void check(int status, const char* doing) {
  const auto error = static_cast<cudaError_t>(status);
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Clears it.
  if (error == cudaErrorMemoryAllocation) {
    fail(Code::kResourceExhausted, "the GPU ran out of memory while ", doing,
         "; retry later, lower --workers or max_size, or use --precision f16");
  }
  if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion) {
    fail(Code::kUnsupported, "this build has no kernels for this GPU (", cudaGetErrorString(error),
         "); run `make build` with a CUDA Toolkit that knows it");
  }
  if (spoils_context(error)) lasting_error = error;
  fail(Code::kInternal, "CUDA failed while ", doing, ": ", cudaGetErrorString(error));
}

std::string lasting_failure() {
  const cudaError_t error = lasting_error;
  if (error == cudaSuccess) return "";
  return cat("the GPU has failed (", cudaGetErrorString(error), "); restart the server");
}

Gpu& Gpu::open(int index) {
  // Never destroyed: by then the CUDA runtime may be gone, and a buffer may not.
  static auto& mutex = *new std::mutex;
  static auto& opened = *new std::map<int, std::unique_ptr<Gpu>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Gpu>& gpu = opened[index];
  if (!gpu) gpu.reset(new Gpu(index));
  return *gpu;
}

Gpu::Gpu(int index) : index(index) {
  require(index < count(), "there is no such GPU: the driver finds ", count(),
          ", counted from cuda:0");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  name = properties.name;
  total_bytes = properties.totalGlobalMem;
  multiprocessors = properties.multiProcessorCount;
  most_shared_bytes = properties.sharedMemPerBlockOptin;
  has_pools = properties.memoryPoolsSupported != 0;
  capability = 10 * properties.major + properties.minor;
  if (capability < kOldestCapability) {
    fail(Code::kUnsupported, "the ", name, " is sm_", capability, ", and Boxcar needs sm_",
         kOldestCapability, " or later; use --device cpu");
  }
  use();
  // A worker that waits for the GPU lets a decoder have its core.
  check(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), "setting the GPU up");
  code_capability = capability_of_code();
  if (overlapping_products_go_wrong(capability)) {
    turns = std::make_unique<Turns>();
    check(cudaEventCreateWithFlags(&turns->last_call, cudaEventDisableTiming), "making an event");
  }
  if (!has_pools) return;
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, index), "finding the memory pool");
  uint64_t kept = kKeptInPool;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "sizing the pool");
}

void Gpu::use() const { check(cudaSetDevice(index), "choosing the GPU"); }

bool Gpu::try_to_use() const { return cudaSetDevice(index) == cudaSuccess; }

Buffer Gpu::allocate(size_t bytes) {
  use();
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)),
        cat("allocating ", format_bytes(bytes)).c_str());
  allocated_ += bytes;
  const auto release = [this, bytes](void* held) {
    cudaFree(held);
    allocated_ -= bytes;
  };
  return {own(memory, release), bytes};
}

Buffer Gpu::allocate_pinned(size_t bytes) {
  use();
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(Code::kResourceExhausted, "out of memory: could not pin ", format_bytes(bytes));
  }
  check(status, "pinning memory");
  return {own(memory, cudaFreeHost), bytes};
}

// Not cudaMemcpy, which may return before a copy from unpinned memory has arrived.
Buffer Gpu::place(const void* contents, size_t bytes) {
  Buffer placed = allocate(bytes);
  if (bytes == 0) return placed;
  check(
      cudaMemcpyAsync(placed.data(), contents, bytes, cudaMemcpyHostToDevice, cudaStreamPerThread),
      "copying a constant");
  check(cudaStreamSynchronize(cudaStreamPerThread), "copying a constant");
  return placed;
}

size_t Gpu::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  const bool known = try_to_use() && cudaMemGetInfo(&free, &total) == cudaSuccess;
  return known ? free : 0;
}

void Gpu::add_batches(int count) {
  const std::lock_guard lock(busy_mutex_);
  const Clock::time_point now = Clock::now();
  if (batches_ > 0) busy_ += now - last_change_;
  last_change_ = now;
  batches_ += count;
}

double Gpu::busy_seconds() const {
  const std::lock_guard lock(busy_mutex_);
  const auto open = batches_ > 0 ? Clock::now() - last_change_ : Clock::duration(0);
  return std::chrono::duration<double>(busy_ + open).count();
}

}  // namespace boxcar::cuda
