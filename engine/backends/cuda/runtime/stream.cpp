#include "engine/backends/cuda/runtime/stream.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <utility>

#include "engine/backends/host/numbers.h"
#include "engine/base/error.h"

namespace boxcar::cuda {

struct Stream::Replay {
  ~Replay() {
    if (executable != nullptr) cudaGraphExecDestroy(executable);
  }

  cudaGraphExec_t executable = nullptr;
  std::vector<std::shared_ptr<const void>> needed;
  bool calls_library = false;
};

Stream::Stream(Gpu& gpu) : gpu_(gpu), fault_(gpu.allocate_pinned(sizeof(Fault))) {
  *fault() = Fault::kNone;
  check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "making a stream");
  check(cudaEventCreateWithFlags(&done_, cudaEventBlockingSync | cudaEventDisableTiming),
        "making an event");
}

Stream::~Stream() {
  gpu_.try_to_use();
  cudaStreamSynchronize(handle_);
  cudaEventDestroy(done_);
  cudaStreamDestroy(handle_);
}

Buffer Stream::allocate(size_t bytes) {
  if (!gpu_.has_pools) {
    const Buffer memory = gpu_.allocate(bytes);
    return {{memory.data(), [this, memory](void*) { freed_.push_back(memory); }}, bytes};
  }
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, std::max<size_t>(bytes, 1), handle_), "allocating for a run");
  return {{memory, [stream = handle_](void* held) { cudaFreeAsync(held, stream); }}, bytes};
}

void Stream::copy_to_device(void* device, const void* host, size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, handle_), "uploading");
}

void Stream::copy_to_host(void* host, const void* device, size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, handle_), "downloading");
}

void Stream::fill(void* device, int byte, size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(device, byte, bytes, handle_), "filling memory");
}

void Stream::call_library(const std::function<void()>& call) {
  if (capturing_ != nullptr) capturing_->calls_library = true;
  if (capturing_ != nullptr || !gpu_.turns) return call();
  const std::lock_guard lock(gpu_.turns->mutex);
  check(cudaStreamWaitEvent(handle_, gpu_.turns->last_call, 0), "ordering the libraries' calls");
  call();
  check(cudaEventRecord(gpu_.turns->last_call, handle_), "ordering the libraries' calls");
}

void Stream::check_gpu() { check(cudaStreamSynchronize(handle_), "running a batch"); }

void Stream::wait() {
  // Falling asleep and waking take longer than asking.
  cudaError_t status = cudaStreamQuery(handle_);
  if (status == cudaErrorNotReady) {
    check(cudaEventRecord(done_, handle_), "running a batch");
    status = cudaEventSynchronize(done_);
  }
  freed_.clear();
  check(status, "running a batch");
  const Fault found = std::exchange(*fault(), Fault::kNone);
  require(found != Fault::kIndex, "an index is outside its axis; --device cpu names the node");
  require(found != Fault::kDivision, host::kDividedByZero, "; --device cpu names the node");
  require(found != Fault::kBox,
          "a box is on no image, or far outside it; --device cpu names the node");
}

std::shared_ptr<const Stream::Replay> Stream::capture(const std::function<void()>& enqueue) {
  auto replay = std::make_shared<Replay>();
  const std::shared_lock lock(gpu_.capture_mutex);
  check(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeThreadLocal), "starting a graph");
  capturing_ = replay.get();
  bool whole = true;
  try {
    enqueue();
  } catch (const std::exception&) {
    whole = false;  // If it was not the capture's doing, the plain run meets it too.
  }
  capturing_ = nullptr;
  cudaGraph_t graph = nullptr;
  whole = cudaStreamEndCapture(handle_, &graph) == cudaSuccess && whole &&
          cudaGraphInstantiateWithFlags(&replay->executable, graph, 0) == cudaSuccess;
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (whole) return replay;
  cudaGetLastError();
  return nullptr;
}

void Stream::refuse_capture() const {
  if (capturing_ != nullptr) fail(Code::kInternal, "this cannot be part of a graph");
}

void Stream::keep(std::shared_ptr<const void> needed) {
  if (capturing_ != nullptr) capturing_->needed.push_back(std::move(needed));
}

void Stream::launch(const Replay& replay) {
  const auto start = [&] {
    check(cudaGraphLaunch(replay.executable, handle_), "launching a graph");
  };
  replay.calls_library ? call_library(start) : start();
  ++gpu_.graph_launches;
}

}  // namespace boxcar::cuda
