// A level's k best logits are all among those of the k anchors whose own best are the highest. So
// the anchors are ranked first, and then only the classes of those k: no key is stored for the
// millions of other logits.

#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/cuda/kernels/ranking.cuh"
#include "engine/backends/cuda/kernels/regions.cuh"

namespace boxcar::cuda {
namespace {

struct AnchorLevel {
  /// Number `i` of the `each` that an anchor has in that map.
  __device__ float at(const Maps& map, int image, int anchor, int each, int i) const {
    const int cell = anchor / grid.per_cell;
    return map(image, anchor % grid.per_cell * each + i, cell / grid.columns, cell % grid.columns);
  }

  Maps logits;
  Maps deltas;
  AnchorGrid grid;
  int anchors = 0;  ///< Of one image.
  int classes = 1;
};

/// Each ranking has a list for each image and level. A key's index is its logit's in the level.
struct AnchorParts {
  AnchorParts(const BestAnchors& op, const Types& inputs, Scratch& scratch)
      : count(narrow(std::ssize(op.anchors))) {
    int most_anchors = 1;
    for (int i = 0; i < count; ++i) {
      const Shape& head = inputs[BestAnchors::logits_input(i)].shape;
      const auto per_cell = std::ssize(op.anchors[i]);
      levels[i].anchors = narrow(per_cell * head[2] * head[3]);
      levels[i].classes = narrow(head[1] / per_cell);
      most_anchors = std::max(most_anchors, levels[i].anchors);
      most_classes = std::max(most_classes, levels[i].classes);
    }
    const int64_t lists = inputs[BestAnchors::kImages].shape[0] * count;
    anchors = {scratch, lists, most_anchors, op.per_level};
    logits = {scratch, lists, int64_t{anchors.wanted} * most_classes, op.per_level};
  }

  AnchorLevel levels[kMostLevels];
  int count;
  int most_classes = 1;
  Ranking anchors;  ///< By the key of each one's best logit.
  Ranking logits;   ///< Those of the best anchors.
};

struct AnchorJob : AnchorParts {
  __device__ Key key_for(int list, int anchor, int label) const {
    const AnchorLevel& level = levels[list % count];
    if (anchor >= level.anchors || label >= level.classes) return kNoKey;
    const float logit = level.at(level.logits, list / count, anchor, level.classes, label);
    const bool passes = logit > -INFINITY &&
                        activate(Activation::kSigmoid, logit) > thresholds(list / count, label);
    return passes ? key_of(logit, anchor * level.classes + label) : kNoKey;
  }

  Thresholds thresholds;
};

/// `lanes` threads for each anchor.
struct RankAnchor : AnchorJob {
  __device__ void operator()(int index) const {
    const int at = index / lanes;
    const auto better = [](Key a, Key b) { return a > b ? a : b; };
    Key best = kNoKey;
    for (int label = index % lanes; label < most_classes; label += lanes)
      best = better(best, key_for(at / anchors.length, at % anchors.length, label));
    best = across_lanes(lanes, best, better);
    if (index % lanes == 0) anchors.keys[at] = best;
  }

  int lanes;
};

struct RankClass : AnchorJob {
  __device__ void operator()(int at) const {
    const int list = at / logits.length;
    const Key best = anchors.keys[list * anchors.length + at % logits.length / most_classes];
    logits.keys[at] = best == kNoKey ? Key{kNoKey}
                                     : key_for(list, index_of(best) / levels[list % count].classes,
                                               at % most_classes);
  }
};

/// A thread for each row of the outputs.
struct WriteAnchor : AnchorJob {
  __device__ void operator()(int row) const {
    const int list = row / per_level;
    const int place = row % per_level;
    const Key key = place < logits.wanted ? logits.keys[list * logits.length + place] : Key{kNoKey};
    if (key == kNoKey) {
      boxes[row] = Box();
      scores[row] = 0;
      labels[row] = -1;
      return;
    }
    const AnchorLevel& level = levels[list % count];
    const int image = list / count;
    const int anchor = index_of(key) / level.classes;
    const int label = index_of(key) % level.classes;
    const auto delta = [&](int i) { return level.at(level.deltas, image, anchor, 4, i); };
    boxes[row] = coder.decode(level.grid[anchor], {delta(0), delta(1), delta(2), delta(3)},
                              sizes.height(image), sizes.width(image));
    scores[row] =
        activate(Activation::kSigmoid, level.at(level.logits, image, anchor, level.classes, label));
    labels[row] = static_cast<float>(label);
  }

  int per_level;
  BoxCoder coder;
  ImageSizes sizes;
  Box* boxes;
  float* scores;
  float* labels;
};

}  // namespace

size_t scratch_bytes(const BestAnchors& op, const Signature& signature) {
  Scratch scratch;
  const AnchorParts parts(op, signature.inputs, scratch);
  return scratch.bytes;
}

void enqueue(const BestAnchors& op, const Box* anchors, const Operands& io, Stream& stream) {
  Scratch scratch(io.scratch);
  const TensorView& thresholds = io.inputs[BestAnchors::kThresholds];
  AnchorJob job{{op, types_of(io.inputs), scratch}, {thresholds.as<float>(), thresholds.dim(1)}};
  for (int i = 0; i < job.count; ++i) {
    const TensorView& head = io.inputs[BestAnchors::logits_input(i)];
    AnchorLevel& level = job.levels[i];
    level.logits = head;
    level.deltas = io.inputs[BestAnchors::deltas_input(i)];
    level.grid = op.grid(i, io.inputs[BestAnchors::kImages].shape(), head.shape());
    level.grid.at_origin = anchors;
    anchors += level.grid.per_cell;
  }
  const int lanes = job.most_classes >= kWarp ? kWarp : 1;
  for_each(stream, job.anchors.size() * lanes, RankAnchor{job, lanes});
  job.anchors.sort(stream);
  for_each(stream, job.logits.size(), RankClass{job});
  job.logits.sort(stream);
  for_each(
      stream, io.outputs[1].type.elements(),
      WriteAnchor{job, op.per_level, op.coder, ImageSizes(io.inputs[BestAnchors::kSizes]),
                  io.outputs[0].as<Box>(), io.outputs[1].as<float>(), io.outputs[2].as<float>()});
}

}  // namespace boxcar::cuda
