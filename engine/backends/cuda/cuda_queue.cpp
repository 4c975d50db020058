#include "engine/backends/cuda/cuda_queue.h"

#include <cstring>
#include <utility>

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

constexpr size_t kLeastStaging = size_t{4} << 20U;
constexpr size_t kMostStaging = size_t{256} << 20U;

size_t aligned(size_t bytes) { return round_up(static_cast<int64_t>(bytes), kAlignment); }

}  // namespace

CudaQueue::CudaQueue(std::shared_ptr<Lane> lane) : lane_(std::move(lane)) {
  stream().gpu().use();
  stream().gpu().add_batches(1);
}

CudaQueue::~CudaQueue() {
  try {
    stream().wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only a run that has failed leaves work.
  }
  stream().gpu().add_batches(-1);
}

void CudaQueue::convert(const TensorView& from, const TensorView& to) const {
  if (to.shape() != from.shape() && to.type.rank() == 4) return copy_padded(from, to, stream());
  host::Block target(to);
  if (target.shape != from.shape()) stream().fill(to.data, 0, to.type.bytes());
  target.shape = from.shape();
  copy(host::Block(from), target, stream());
}

// It grows until a whole run fits, after which no run waits for it.
std::byte* CudaQueue::stage(size_t bytes) {
  if (bytes > kMostStaging) return nullptr;
  Buffer& staging = lane_->staging;
  if (const size_t needed = staged_ + aligned(bytes);
      needed > staging.size() || staging.data() == nullptr) {
    if (staged_ > 0) finish();
    if (staging.size() < kMostStaging) {
      staging = {};
      staging = stream().gpu().allocate_pinned(std::clamp(2 * needed, kLeastStaging, kMostStaging));
    }
  }
  staged_ += aligned(bytes);
  return staging.data() + staged_ - aligned(bytes);
}

Buffer CudaQueue::place(const Tensor& tensor) {
  Buffer memory = allocate(tensor.type.bytes());
  upload({tensor.type, memory.data()},
         [&](const TensorView& host) { copy_elements(tensor, host); });
  return memory;
}

void CudaQueue::upload(const TensorView& target,
                       const std::function<void(const TensorView&)>& write) {
  const TensorType whole{target.type.dtype, target.shape(), target.type.layout};
  if (whole != target.type) {
    const Buffer memory = allocate(whole.bytes());
    upload({whole, memory.data()}, write);
    return convert({whole, memory.data()}, target);
  }
  std::byte* pinned = stage(whole.bytes());
  const Buffer unpinned = pinned == nullptr ? Buffer::allocate(whole.bytes()) : Buffer();
  const TensorView host{whole, pinned != nullptr ? pinned : unpinned.data()};
  write(host);
  stream().copy_to_device(target.data, host.data, whole.bytes());
  if (pinned == nullptr) finish();
}

void CudaQueue::run(const Step& step, Operands& io) {
  io.queue = this;
  step.run(io);
}

void CudaQueue::run(Routine routine, const std::function<void()>& enqueue) {
  const auto seen = lane_->routines.get(routine, std::make_shared<Lane::Recurrence>);
  if (seen->ran && !std::exchange(seen->tried_capture, true))
    seen->replay = stream().capture(enqueue);
  seen->replay ? stream().launch(*seen->replay) : enqueue();
  seen->ran = true;
}

std::vector<Tensor> CudaQueue::download_all(std::span<const TensorView> sources) {
  std::vector<Tensor> copies;
  size_t bytes = 0;
  for (const TensorView& source : sources) {
    bytes +=
        aligned(copies.emplace_back(TensorType{source.type.dtype, source.shape()}).type.bytes());
  }
  std::byte* pinned = stage(bytes);
  std::vector<void*> landings;
  for (size_t i = 0; i < sources.size(); ++i) {
    TensorView plain{copies[i].type, sources[i].data};
    Buffer converted;
    if (plain.type != sources[i].type) {
      converted = allocate(plain.type.bytes());
      plain.data = converted.data();
      convert(sources[i], plain);
    }
    landings.push_back(pinned != nullptr ? pinned : copies[i].data);
    stream().copy_to_host(landings.back(), plain.data, plain.type.bytes());
    if (pinned != nullptr) pinned += aligned(plain.type.bytes());
  }
  finish();
  for (size_t i = 0; i < copies.size() && pinned != nullptr; ++i) {
    std::memcpy(copies[i].data, landings[i], copies[i].type.bytes());
  }
  return copies;
}

void CudaQueue::finish() {
  staged_ = 0;
  stream().wait();
}

}  // namespace boxcar::cuda
