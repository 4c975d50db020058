#include <cuda_runtime.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "tests/cuda/emulation/device_memory.h"
#include "tests/cuda/emulation/machine.h"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  int device;
  Work pending;
  std::optional<Work> captured;
};

struct CUgraph_st {
  Work work;
};

namespace boxcar::emulation {
namespace {

struct State {
  std::recursive_mutex mutex;
  DeviceMemory memory;
  std::map<const std::byte*, size_t> pinned;
  std::set<cudaStream_t> streams;
};

State& state() {
  static auto& only = *new State;
  return only;
}

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(state().mutex); }

thread_local int chosen_device = -1;
thread_local bool capturing = false;

void expect_no_capture() { expect(!capturing, "a capturing thread waits, allocates or frees"); }

void expect_no_capture_anywhere() {
  expect(std::ranges::none_of(state().streams,
                              [](cudaStream_t stream) { return stream->captured.has_value(); }),
         "a free, which waits for the whole GPU, comes during a capture");
}

void expect_usable(cudaStream_t stream) {
  expect(state().streams.contains(stream), "a stream does not exist");
  expect(stream->device == chosen_device, "a thread has not chosen its stream's GPU");
}

void drain(cudaStream_t stream) {
  if (stream->pending.empty()) return;
  state().memory.set_open(true);
  for (const auto& work : std::exchange(stream->pending, {})) work();
  state().memory.set_open(false);
}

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
    made.fault = std::getenv("BOXCAR_EMULATED_FAULT");
    return made;
  }();
  return only;
}

bool is_device_memory(const void* start, size_t bytes) {
  return state().memory.holds(start, bytes);
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto held = lock();
  expect_usable(stream);
  expect(capturing == stream->captured.has_value(), "work goes past a capture");
  (stream->captured ? *stream->captured : stream->pending).push_back(std::move(work));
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
  *properties = {"emulated GPU", machine().memory, machine().capability / 10,
                 machine().capability % 10, 1};
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  expect(device >= 0 && device < machine().gpus, "there is no such GPU");
  chosen_device = device;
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
  enqueue(stream, [=] {
    expect(is_device_memory(memory, bytes), "what is filled is not in an allocation");
    std::memset(memory, byte, bytes);
  });
  return cudaSuccess;
}

cudaStream_t this_threads_stream() {
  thread_local std::map<int, cudaStream_t> streams;
  cudaStream_t& own = streams[chosen_device];
  if (own == nullptr) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
  return own;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto held = lock();
  state().streams.insert(*stream = new CUstream_st{chosen_device});
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  expect_no_capture();
  expect_usable(stream);
  if (!stream->pending.empty()) ++machine().waits;
  drain(stream);
  const bool failed = machine().fault != nullptr && std::filesystem::exists(machine().fault);
  return failed ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  expect_usable(stream);
  expect(stream->pending.empty(), "a stream is destroyed with work to do");
  state().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const auto held = lock();
  expect(!std::exchange(capturing, true), "captures nest");
  stream->captured.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  expect(std::exchange(capturing, false), "a capture ends that has not begun");
  Work work = *std::exchange(stream->captured, std::nullopt);
  if (!machine().captures) return cudaErrorStreamCaptureInvalidated;
  *graph = new CUgraph_st{std::move(work)};
  ++machine().live_graphs;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraph_st(*graph);
  ++machine().live_graphs;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->work) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  --machine().live_graphs;
  return cudaSuccess;
}
