// Each level's logits are ranked. A block for each image and level then decodes the best and
// suppresses among them, and the survivors of an image's levels are ranked together.

#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/cuda/kernels/regions.cuh"
#include "engine/backends/cuda/kernels/suppress.cuh"

namespace boxcar::cuda {
namespace {

struct Level {
  Maps head;
  int logits = 0;  ///< Of one image.
  AnchorGrid anchors;

  /// Channel `first`, plus `step` for each anchor of the cell before this one.
  __device__ float at(int image, int index, int first, int step) const {
    const int cell = index / anchors.per_cell;
    return head(image, first + index % anchors.per_cell * step, cell / head.width,
                cell % head.width);
  }
};

struct Parts {
  Parts(const Proposals& op, const Types& inputs, Scratch& scratch)
      : count(narrow(std::ssize(op.anchors))) {
    const int64_t images = inputs[0].shape[0];
    int most = 0;
    for (int i = 0; i < count; ++i) {
      const Shape& head = inputs[Proposals::kFirstLevel + i].shape;
      levels[i].logits = narrow(head[1] / 5 * head[2] * head[3]);
      most = std::max(most, levels[i].logits);
    }
    logits = {scratch, images * count, most, op.pre_nms_top_n};
    room = std::min(logits.wanted, op.post_nms_top_n);
    kept = scratch.take<Entrant>(images * count * room);
    survivors = {scratch, images, int64_t{count} * room, op.post_nms_top_n};
  }

  Level levels[kMostLevels];
  int count;
  Ranking logits;  ///< A list for each image and level.
  int room = 0;    ///< For the survivors of one level of one image.
  Entrant* kept;
  Ranking survivors;
};

struct RankLogit {
  __device__ void operator()(int at) const {
    const int list = at / parts.logits.length;
    const int index = at % parts.logits.length;
    const Level& level = parts.levels[list % parts.count];
    const float logit =
        index < level.logits ? level.at(list / parts.count, index, 0, 1) : -INFINITY;
    parts.logits.keys[at] = logit > -INFINITY ? key_of(logit, index) : kNoKey;
  }

  Parts parts;
};

struct SuppressLevel {
  static constexpr int kThreads = kSuppressThreads;
  using Shared = SuppressMemory;

  __device__ void operator()(int block, int thread) const {
    const int image = block / parts.count;
    const Level& level = parts.levels[block % parts.count];
    const auto source = [&](int place) {
      return entrant(level, image, parts.logits.index(block, place));
    };
    Entrant* kept = parts.kept + block * parts.room;
    const int total = suppress(source, parts.logits.count(block), nms_threshold, parts.room, kept);
    for (int i = thread; i < parts.room; i += kThreads) {
      const int index = block % parts.count * parts.room + i;
      parts.survivors.keys[block * parts.room + i] =
          i < total ? key_of(kept[i].score, index) : kNoKey;
    }
  }

  __device__ Entrant entrant(const Level& level, int image, int index) const {
    const auto delta = [&](int i) { return level.at(image, index, level.anchors.per_cell + i, 4); };
    const Box box = coder.decode(level.anchors[index], {delta(0), delta(1), delta(2), delta(3)},
                                 sizes.height(image), sizes.width(image));
    const float score = activate(objectness, level.at(image, index, 0, 1));
    return {box, score, box.at_least(smallest_side) && score >= score_threshold ? 0 : -1};
  }

  Parts parts;
  ImageSizes sizes;
  BoxCoder coder;
  Activation objectness;
  float nms_threshold;
  float score_threshold;
  float smallest_side;
};

/// A thread for each row of the regions.
struct WriteRegion {
  __device__ void operator()(int row) const {
    Box box;
    int first = 0;
    for (int image = 0; image < survivors.lists; ++image) {
      const int count = survivors.count(image);
      if (row >= first && row - first < count) {
        box = kept[image * survivors.length + survivors.index(image, row - first)].box;
      }
      if (row == 0) counts[image] = count;
      first += count;
    }
    if (row == 0) *total = first;
    boxes[row] = box;
  }

  Ranking survivors;
  const Entrant* kept;
  Box* boxes;
  int32_t* counts;
  int32_t* total;
};

}  // namespace

size_t scratch_bytes(const Proposals& op, const Signature& signature) {
  Scratch scratch;
  const Parts parts(op, signature.inputs, scratch);
  return scratch.bytes;
}

void enqueue(const Proposals& op, const Box* anchors, const Operands& io, Stream& stream) {
  Scratch scratch(io.scratch);
  Parts parts(op, types_of(io.inputs), scratch);
  const Shape& images = io.inputs[0].shape();
  for (int i = 0; i < parts.count; ++i) {
    const TensorView& head = io.inputs[Proposals::kFirstLevel + i];
    Level& level = parts.levels[i];
    level.head = head;
    level.anchors = op.grid(i, images, head.shape());
    level.anchors.at_origin = anchors;
    anchors += level.anchors.per_cell;
  }
  for_each(stream, parts.logits.size(), RankLogit{parts});
  parts.logits.sort(stream);
  for_each_block(stream, images[0] * parts.count,
                 SuppressLevel{parts, ImageSizes(io.inputs[1]), op.coder, op.objectness,
                               op.nms_threshold, op.score_threshold, op.smallest_side});
  parts.survivors.sort(stream);
  for_each(stream, io.outputs[0].dim(0),
           WriteRegion{parts.survivors, parts.kept, io.outputs[0].as<Box>(),
                       io.outputs[1].as<int32_t>(), io.outputs[2].as<int32_t>()});
}

}  // namespace boxcar::cuda
