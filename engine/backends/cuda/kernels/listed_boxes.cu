// ONNX's NonMaxSuppression: a list, and a block, for each image and class.

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/kernels/suppress.cuh"

namespace boxcar::cuda {
namespace {

struct Parts {
  Parts(const Shape& scores, int64_t rows, Scratch& scratch) {
    const int64_t lists = rows > 0 ? scores[0] * scores[1] : 0;
    ranking = {scratch, lists, scores[2], scores[2]};
    kept = scratch.take<Entrant>(rows);
    counts = scratch.take<int>(lists);
    most = lists > 0 ? narrow(rows / lists) : 0;
  }

  Ranking ranking;
  Entrant* kept;
  int* counts;
  int most;
};

struct Job {
  Parts parts;
  const float* boxes;
  const float* scores;
  Data overlap_threshold;
  Data score_threshold;
  int classes;
  bool centred;
  int64_t* selected;
  int64_t* total;
};

struct RankScore : Job {
  __device__ void operator()(int at) const {
    const float floor = score_threshold.given() ? score_threshold.get<float>(0) : -INFINITY;
    parts.ranking.keys[at] =
        scores[at] > floor ? key_of(scores[at], at % parts.ranking.length) : kNoKey;
  }
};

struct SuppressList : Job {
  static constexpr int kThreads = kSuppressThreads;
  using Shared = SuppressMemory;

  __device__ void operator()(int list, int thread) const {
    const auto source = [&](int place) {
      const int index = parts.ranking.index(list, place);
      return Entrant{
          corners_of(boxes + 4 * (list / classes * parts.ranking.length + index), centred), 0, 0,
          index};
    };
    const float threshold = overlap_threshold.given() ? overlap_threshold.get<float>(0) : 0;
    const int count = suppress(source, parts.ranking.count(list), threshold, parts.most,
                               parts.kept + list * parts.most);
    if (thread == 0) parts.counts[list] = count;
  }
};

struct WriteList : Job {
  static constexpr int kThreads = kWarp;

  __device__ void operator()(int list, int lane) const {
    int first = 0;
    for (int other = lane; other < list; other += kWarp) first += parts.counts[other];
    first = across_lanes(kWarp, first, [](int a, int b) { return a + b; });
    for (int i = lane; i < parts.counts[list]; i += kWarp) {
      int64_t* row = selected + 3 * (first + i);
      row[0] = list / classes;
      row[1] = list % classes;
      row[2] = parts.kept[list * parts.most + i].label;
    }
    if (lane == 0 && list + 1 == parts.ranking.lists) *total = first + parts.counts[list];
  }
};

}  // namespace

size_t scratch_bytes(const NonMaxSuppression& /*op*/, const Signature& signature) {
  Scratch scratch;
  const Parts parts(signature.inputs[1].shape, signature.outputs[0].shape[0], scratch);
  return scratch.bytes;
}

void enqueue(const NonMaxSuppression& op, const Operands& io, Stream& stream) {
  const std::vector<TensorView>& in = io.inputs;
  const auto optional = [&](size_t i) { return in[i].type.elements() > 0 ? Data(in[i]) : Data(); };
  for (const TensorView& output : io.outputs) stream.fill(output.data, 0, output.type.bytes());
  Scratch scratch(io.scratch);
  Job job{{in[1].shape(), io.outputs[0].dim(0), scratch},
          in[0].as<float>(),
          in[1].as<float>(),
          optional(3),
          optional(4),
          narrow(in[1].dim(1)),
          op.centred,
          io.outputs[0].as<int64_t>(),
          io.outputs[1].as<int64_t>()};
  Ranking& ranking = job.parts.ranking;
  for_each(stream, ranking.size(), RankScore{job});
  ranking.sort(stream);
  for_each_block(stream, ranking.lists, SuppressList{job});
  for_each_block(stream, ranking.lists, WriteList{job});
}

}  // namespace boxcar::cuda
