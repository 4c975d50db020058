// The emulated GPUs' streams, events and graphs. While a thread waits, all streams that have work
// take turns, a launch or a copy each, and between turns other threads can add more.

#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/emulation/machine.h"
#include "tests/cuda/emulation/state.h"

namespace {

using Reached = std::shared_ptr<bool>;

struct Work {
  std::function<void()> run;
  Reached after;  ///< If not null, it cannot start until this is true.
};

}  // namespace

struct CUstream_st {
  int device;
  std::deque<Work> pending;
  std::optional<std::vector<std::function<void()>>> captured;
};

struct CUevent_st {
  bool blocks;
  Reached reached = std::make_shared<bool>(true);
};

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

namespace boxcar::emulation {
namespace {

void expect_usable(cudaStream_t stream) {
  expect(state().streams.contains(stream), "a stream does not exist");
  expect(stream->device == chosen_device, "a thread has not chosen its stream's GPU");
}

void give_each_stream_a_turn() {
  static bool backwards = false;
  std::vector<cudaStream_t> order(state().streams.begin(), state().streams.end());
  if (std::exchange(backwards, !backwards)) std::ranges::reverse(order);
  bool moved = false;
  for (cudaStream_t stream : order) {
    std::deque<Work>& pending = stream->pending;
    if (pending.empty() || (pending.front().after && !*pending.front().after)) continue;
    pending.front().run();
    pending.pop_front();
    moved = true;
  }
  expect(moved, "the streams wait for each other");
}

cudaError_t outcome() {
  const bool failed = machine().fault != nullptr && std::filesystem::exists(machine().fault);
  return failed ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t wait_until(const std::function<bool()>& done, bool sleeps) {
  static int waiting = 0;
  auto held = lock();
  expect_no_capture();
  if (done()) return outcome();
  ++machine().waits;
  if (!sleeps) ++machine().spinning_waits;
  for (++waiting; !done(); held.lock()) {
    state().memory.open();
    give_each_stream_a_turn();
    held.unlock();
    std::this_thread::yield();
  }
  if (--waiting == 0) state().memory.close();
  return outcome();
}

}  // namespace

void expect_no_capture_anywhere() {
  expect(std::ranges::none_of(state().streams,
                              [](cudaStream_t stream) { return stream->captured.has_value(); }),
         "a free, which waits for the whole GPU, comes during a capture");
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto held = lock();
  expect_usable(stream);
  expect(capturing == stream->captured.has_value(), "work goes past a capture");
  if (capturing) return stream->captured->push_back(std::move(work));
  stream->pending.push_back({std::move(work)});
}

void launch(cudaStream_t stream, std::function<void()> work) {
  enqueue(stream, [work = std::move(work)] {
    ++machine().launches;
    work();
  });
}

}  // namespace boxcar::emulation

using namespace boxcar::emulation;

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

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto held = lock();
  expect_no_capture();
  expect_usable(stream);
  return stream->pending.empty() ? outcome() : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  auto held = lock();
  expect_usable(stream);
  const bool sleeps = state().sleeps_in_waits;
  held.unlock();
  return wait_until([stream] { return stream->pending.empty(); }, sleeps);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  expect_usable(stream);
  expect(stream->pending.empty(), "a stream is destroyed with work to do");
  state().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{(flags & cudaEventBlockingSync) != 0};
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  expect_no_capture();
  event->reached = std::make_shared<bool>(false);
  enqueue(stream, [reached = event->reached] { *reached = true; });
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  expect_no_capture();
  enqueue(stream, [] {});
  stream->pending.back().after = event->reached;
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return wait_until([event] { return *event->reached; }, event->blocks);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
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
  auto work = *std::exchange(stream->captured, std::nullopt);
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
