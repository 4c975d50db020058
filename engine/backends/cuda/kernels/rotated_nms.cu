// No box's fate depends on another's, so each gets a warp. The survivors then close ranks.

#include "engine/backends/cuda/kernels/detection_lists.cuh"
#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::cuda {
namespace {

struct RotatedParts {
  RotatedParts(int64_t rows, Scratch& scratch)
      : gaussians(scratch.take<Gaussian>(rows)), stays(scratch.take<int>(rows)) {}

  Gaussian* gaussians;
  int* stays;
};

struct RotatedJob : RotatedParts {
  __device__ bool is_used(int at) const {
    return at % given.capacity < given.counts[at / given.capacity];
  }

  RotatedNms op;
  Detections given;
  const float* table;
  int table_rows;
};

struct MakeGaussian : RotatedJob {
  __device__ void operator()(int at) const {
    if (!is_used(at)) return;
    const int row = at / given.capacity * table_rows + given.sources[at];
    gaussians[at] = Gaussian::of(table + Gaussian::kBoxNumbers * row);
  }
};

struct TestAgainstBetter : RotatedJob {
  __device__ void operator()(int index) const {
    const int at = index / kWarp;
    const int lane = index % kWarp;
    if (!is_used(at)) return;
    const Gaussian own = gaussians[at];
    const float threshold = overlaps(at / given.capacity);
    bool out = false;
    for (int other = at - at % given.capacity + lane; other < at && !out; other += kWarp) {
      out = (!op.within_classes || given.labels[other] == given.labels[at]) &&
            probabilistic_iou(gaussians[other], own) > threshold;
    }
    const int stay = across_lanes(kWarp, out ? 0 : 1, [](int a, int b) { return a & b; });
    if (lane == 0) stays[at] = stay;
  }

  OverlapLimits overlaps;
};

struct CloseRanks : RotatedJob {
  static constexpr int kThreads = kWarp;

  __device__ void operator()(int image, int lane) const {
    const int count = given.counts[image];
    int total = 0;
    for (int first = 0; first < count && total < found.capacity; first += kWarp) {
      const int at = image * given.capacity + first + lane;
      const unsigned own = first + lane < count && stays[at] != 0 ? 1U << lane : 0;
      const auto all = static_cast<unsigned>(
          across_lanes(kWarp, static_cast<int>(own), [](int a, int b) { return a | b; }));
      const int place = total + __popcll(all & (own - 1));
      if (own != 0 && place < found.capacity) {
        found.write(image, place,
                    {given.boxes[at], given.scores[at], 0, given.labels[at], given.sources[at]});
      }
      total = std::min(total + __popcll(all), found.capacity);
    }
    for (int row = total + lane; row < found.capacity; row += kWarp)
      found.write(image, row, Entrant());
    if (lane == 0) found.counts[image] = total;
  }

  Detections found;
};

}  // namespace

size_t scratch_bytes(const RotatedNms& /*op*/, const Signature& signature) {
  Scratch scratch;
  const RotatedParts parts(signature.inputs[1].elements(), scratch);
  return scratch.bytes;
}

void enqueue(const RotatedNms& op, const Operands& io, Stream& stream) {
  const TensorView& table = io.inputs[RotatedNms::kTable];
  const int64_t rows = io.inputs[1].type.elements();
  Scratch scratch(io.scratch);
  const RotatedJob job{
      {rows, scratch}, op, Detections(io.inputs), table.as<float>(), narrow(table.dim(1))};
  for_each(stream, rows, MakeGaussian{job});
  for_each(stream, rows * kWarp, TestAgainstBetter{job, OverlapLimits::of(op, io.inputs)});
  for_each_block(stream, table.dim(0), CloseRanks{job, Detections(io.outputs)});
}

}  // namespace boxcar::cuda
