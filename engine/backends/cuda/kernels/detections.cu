// From a head's outputs to detections. A block takes each image's ranked candidates.

#include "engine/backends/cuda/kernels/detection_lists.cuh"
#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/kernels/regions.cuh"
#include "engine/backends/host/scored_boxes.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::cuda {
namespace {

struct DecodeOne {
  __device__ void operator()(int index) const {
    const int row = index / classes;
    const int image = regions.image_of(row);
    const float4 d = deltas[index];
    decoded[index] = image < 0 ? Box()
                               : coder.decode(boxes[row], {d.x, d.y, d.z, d.w}, sizes.height(image),
                                              sizes.width(image));
  }

  BoxCoder coder;
  const Box* boxes;
  RegionCounts regions;
  const float4* deltas;
  ImageSizes sizes;
  int classes;
  Box* decoded;
};

struct ClassParts {
  ClassParts(const BatchedNms& op, int64_t most_regions, const Types& inputs, Scratch& scratch) {
    const int64_t images = inputs[2].shape[0];
    const int64_t candidates =
        std::min(most_regions, inputs[1].shape[0]) * std::max<int64_t>(inputs[1].shape[1] - 1, 0);
    ranking = {scratch, images, candidates, candidates};
    kept = scratch.take<Entrant>(images * op.capacity);
  }

  Ranking ranking;
  Entrant* kept;
};

struct ClassJob {
  /// An image's candidates are numbered by region, then by class.
  __device__ Entrant candidate(int first_row, int index) const {
    const int row = first_row + index / (classes - 1);
    const int label = index % (classes - 1) + (op.background_last ? 0 : 1);
    return {boxes[row * boxes_per_row + (boxes_per_row == 1 ? 0 : label)],
            scores[row * classes + label], label, label, row};
  }

  BatchedNms op;
  ClassParts parts;
  const Box* boxes;
  const float* scores;
  RegionCounts regions;
  Thresholds thresholds;
  int boxes_per_row;
  int classes;
};

struct RankCandidate : ClassJob {
  __device__ void operator()(int at) const {
    const int image = at / parts.ranking.length;
    const int index = at % parts.ranking.length;
    Key key = kNoKey;
    if (index / (classes - 1) < regions.counts[image]) {
      const Entrant one = candidate(regions.first_row(image), index);
      if (one.score > thresholds(image, one.label) && one.box.at_least(op.smallest_side))
        key = key_of(one.score, index);
    }
    parts.ranking.keys[at] = key;
  }
};

struct SuppressByClass : ClassJob {
  static constexpr int kThreads = kSuppressThreads;
  using Shared = SuppressMemory;

  __device__ void operator()(int image, int /*thread*/) const {
    const int first_row = regions.first_row(image);
    const auto source = [&](int place) {
      return candidate(first_row, parts.ranking.index(image, place));
    };
    Entrant* kept = parts.kept + image * op.capacity;
    const int total =
        suppress(source, parts.ranking.count(image), overlaps(image), op.capacity, kept);
    found.write_all(image, kept, total, true);
  }

  Detections found;
  OverlapLimits overlaps;
};

struct SuppressAcrossClasses {
  static constexpr int kThreads = kSuppressThreads;
  using Shared = SuppressMemory;

  __device__ void operator()(int image, int /*thread*/) const {
    const int first = image * given.capacity;
    const auto source = [&](int i) {
      return Entrant{given.boxes[first + i], given.scores[first + i], 0, given.labels[first + i],
                     given.sources[first + i]};
    };
    const int total =
        suppress(source, given.counts[image], threshold, given.capacity, kept + first);
    found.write_all(image, kept + first, total, false);
  }

  Detections given;
  Detections found;
  float threshold;
  Entrant* kept;
};

struct BoxParts {
  BoxParts(const SelectBoxes& op, const Shape& scores, const Shape& found, Scratch& scratch)
      : ranking(scratch, found[0], op.candidates(scores),
                op.nms_threshold ? op.candidates(scores) : found[1]),
        kept(scratch.take<Entrant>(op.nms_threshold ? found[0] * found[1] : 0)) {}

  Ranking ranking;
  Entrant* kept;
};

struct BoxJob : BoxParts {
  __device__ Entrant entrant(int image, int place) const {
    const auto [box, score, label, row] = scored(image, ranking.index(image, place));
    return {box, score, label, label, row};
  }

  host::ScoredBoxes scored;
  Detections found;
};

struct RankBox : BoxJob {
  __device__ void operator()(int at) const {
    const auto one = scored(at / ranking.length, at % ranking.length);
    ranking.keys[at] = one.label >= 0 ? key_of(one.score, at % ranking.length) : kNoKey;
  }
};

struct WriteBox : BoxJob {
  __device__ void operator()(int at) const {
    const int image = at / found.capacity;
    const int row = at % found.capacity;
    const int count = ranking.count(image);
    found.write(image, row, row < count ? entrant(image, row) : Entrant());
    if (row == 0) found.counts[image] = count;
  }
};

struct SuppressBoxes : BoxJob {
  static constexpr int kThreads = kSuppressThreads;
  using Shared = SuppressMemory;

  __device__ void operator()(int image, int /*thread*/) const {
    Entrant* own = kept + image * found.capacity;
    const int total = suppress([&](int place) { return entrant(image, place); },
                               ranking.count(image), overlaps(image), found.capacity, own);
    found.write_all(image, own, total, false);
  }

  OverlapLimits overlaps;
};

}  // namespace

size_t scratch_bytes(const SelectBoxes& op, const Signature& signature) {
  Scratch scratch;
  const BoxParts parts(op, signature.inputs[SelectBoxes::kScores].shape, signature.outputs[1].shape,
                       scratch);
  return scratch.bytes;
}

void enqueue(const SelectBoxes& op, const Operands& io, Stream& stream) {
  Scratch scratch(io.scratch);
  BoxJob job{{op, io.inputs[SelectBoxes::kScores].shape(), io.outputs[1].shape(), scratch},
             {op, io.inputs},
             Detections(io.outputs)};
  for_each(stream, job.ranking.size(), RankBox{job});
  job.ranking.sort(stream);
  if (!op.nms_threshold) return for_each(stream, io.outputs[1].type.elements(), WriteBox{job});
  for_each_block(stream, job.ranking.lists, SuppressBoxes{job, OverlapLimits::of(op, io.inputs)});
}

void enqueue(const DecodeBoxes& op, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  for_each(stream, y.dim(0) * y.dim(1),
           DecodeOne{op.coder, io.inputs[0].as<Box>(), RegionCounts(io.inputs[1]),
                     io.inputs[2].as<float4>(), ImageSizes(io.inputs[3]), narrow(y.dim(1)),
                     y.as<Box>()});
}

size_t scratch_bytes(const BatchedNms& op, int64_t most_regions, const Signature& signature) {
  Scratch scratch;
  const ClassParts parts(op, most_regions, signature.inputs, scratch);
  return scratch.bytes;
}

void enqueue(const BatchedNms& op, int64_t most_regions, const Operands& io, Stream& stream) {
  const std::vector<TensorView>& in = io.inputs;
  Scratch scratch(io.scratch);
  ClassJob job{op,
               {op, most_regions, types_of(in), scratch},
               in[0].as<Box>(),
               in[1].as<float>(),
               RegionCounts(in[2]),
               {in[3].as<float>(), in[3].dim(1)},
               narrow(in[0].dim(1)),
               narrow(in[1].dim(1))};
  for_each(stream, job.parts.ranking.size(), RankCandidate{job});
  job.parts.ranking.sort(stream);
  for_each_block(stream, job.regions.images,
                 SuppressByClass{job, Detections(io.outputs), OverlapLimits::of(op, io.inputs)});
}

size_t scratch_bytes(const NmsAcrossClasses& /*op*/, const Signature& signature) {
  return signature.inputs[1].elements() * sizeof(Entrant);
}

void enqueue(const NmsAcrossClasses& op, const Operands& io, Stream& stream) {
  for_each_block(stream, io.inputs[0].dim(0),
                 SuppressAcrossClasses{Detections(io.inputs), Detections(io.outputs),
                                       op.nms_threshold, reinterpret_cast<Entrant*>(io.scratch)});
}

}  // namespace boxcar::cuda
