// The emulated GPUs' properties and memory.

#include <cstdlib>
#include <cstring>

#include "tests/cuda/emulation/machine.h"
#include "tests/cuda/emulation/state.h"

namespace boxcar::emulation {
namespace {

bool is_pinned(const void* start, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(start);
  auto after = state().pinned.upper_bound(first);
  return after != state().pinned.begin() && first + bytes <= (--after)->first + after->second;
}

template <class T>
void read_variable(const char* name, T& value, int64_t unit = 1) {
  if (const char* text = std::getenv(name)) value = static_cast<T>(std::atoll(text) * unit);
}

}  // namespace

Machine& machine() {
  static Machine& only = []() -> Machine& {
    auto& made = *new Machine;
    read_variable("BOXCAR_EMULATED_GPUS", made.gpus);
    read_variable("BOXCAR_EMULATED_SM", made.capability);
    read_variable("BOXCAR_EMULATED_MIB", made.memory, 1 << 20);
    read_variable("BOXCAR_EMULATED_BUILT_FOR", made.built_for);
    read_variable("BOXCAR_EMULATED_POOLS", made.has_pools);
    read_variable("BOXCAR_EMULATED_CUBLAS", made.cublas_version);
    read_variable("BOXCAR_EMULATED_MULTIPROCESSORS", made.multiprocessors);
    made.slow_plan = std::getenv("BOXCAR_EMULATED_SLOW_PLAN");
    made.fault = std::getenv("BOXCAR_EMULATED_FAULT");
    return made;
  }();
  return only;
}

bool is_device_memory(const void* start, size_t bytes) {
  return state().memory.holds(start, bytes);
}

size_t most_shared_bytes() {
  const int capability = machine().capability;
  const bool large = capability / 10 == 9 || capability / 10 == 10;
  return size_t{capability < 80 ? 64U : capability == 80 ? 163U : large ? 227U : 99U} << 10U;
}

size_t allow_shared_bytes(const void* kernel, size_t bytes) {
  const auto held = lock();
  size_t& allowed = state().shared_bytes[kernel];
  return allowed = std::max(allowed, bytes);
}

}  // namespace boxcar::emulation

using namespace boxcar::emulation;

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "an illegal address" : "an emulated error";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = std::max(machine().gpus, 0);
  return *count > 0            ? cudaSuccess
         : machine().gpus == 0 ? cudaErrorNoDevice
                               : cudaErrorInsufficientDriver;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"emulated GPU",
                 machine().memory,
                 machine().capability / 10,
                 machine().capability % 10,
                 machine().has_pools ? 1 : 0,
                 machine().multiprocessors,
                 most_shared_bytes()};
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  expect(device >= 0 && device < machine().gpus, "there is no such GPU");
  chosen_device = device;
  return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  const auto held = lock();
  state().sleeps_in_waits = flags == cudaDeviceScheduleBlockingSync;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = machine().memory;
  *free = *total - machine().used_bytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const auto held = lock();
  expect_no_capture();
  expect(chosen_device >= 0 && bytes > 0,
         "a thread allocates nothing, or before it has chosen its GPU");
  if (machine().used_bytes + bytes > machine().memory) return cudaErrorMemoryAllocation;
  machine().used_bytes += bytes;
  *memory = state().memory.allocate(bytes);
  return cudaSuccess;
}

// It does not wait, which CUDA allows, so work that still needs the memory finds it gone.
cudaError_t cudaFree(void* memory) {
  const auto held = lock();
  expect_no_capture_anywhere();
  machine().used_bytes -= state().memory.free(memory);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** memory, size_t bytes, cudaStream_t /*stream*/) {
  expect(machine().has_pools, "this GPU has no memory pools");
  return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  const auto held = lock();
  expect_no_capture();
  // The stream's next allocation could have had it.
  machine().used_bytes -= state().memory.size_of(memory);
  enqueue(stream, [memory] { state().memory.free(memory); });
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  expect_no_capture();
  *memory = std::malloc(bytes);
  state().pinned[static_cast<std::byte*>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const auto held = lock();
  expect_no_capture_anywhere();
  expect(state().pinned.erase(static_cast<std::byte*>(memory)) == 1,
         "what is unpinned is not pinned");
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto held = lock();
  const bool up = kind == cudaMemcpyHostToDevice;
  const void* host = up ? from : to;
  expect(!capturing, "a graph copies from or to the host");
  expect(!state().memory.overlaps(host), "a copy's host side is on the device");
  (up ? machine().uploaded_bytes : machine().downloaded_bytes) += static_cast<int64_t>(bytes);
  if (!is_pinned(host, bytes)) ++machine().unpinned_copies;
  enqueue(stream, [=] {
    expect(is_device_memory(up ? to : from, bytes), "a copy's device side is not in an allocation");
    std::memcpy(to, from, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t stream) {
  launch(stream, [=] {
    expect(is_device_memory(memory, bytes), "what is filled is not in an allocation");
    std::memset(memory, byte, bytes);
  });
  return cudaSuccess;
}
