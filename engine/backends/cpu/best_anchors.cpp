// Channels-last, a level's logits lie in the order that BestAnchors counts them in. Threads scan
// stretches of them where they lie, and only the best of a whole level are decoded.

#include <cmath>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/selection.h"

namespace boxcar::cpu {
namespace {

/// Long enough that the scan outweighs ranking a thousand of them.
constexpr int64_t kStretchLogits = 512 << 10;

/// Some of the logits of one level of one image.
struct Stretch {
  int64_t image;
  size_t level;
  int64_t first;
  std::vector<Ranked> best;  ///< With their indices in the level.
};

/// No logit up to this has a sigmoid above the threshold, however that is rounded.
float logit_below(float threshold) {
  if (!(threshold > 0)) return -std::numeric_limits<float>::infinity();
  const double less = std::min(threshold, 1.0F) * (1 - 1e-4);
  return static_cast<float>(std::log(less / (1 - less)));
}

int64_t logits_in(const Operands& io, size_t level) {
  return extent_of(io.inputs[BestAnchors::logits_input(level)].shape(), 1, 4);
}

int64_t classes_in(const BestAnchors& op, const Operands& io, size_t level) {
  return io.inputs[BestAnchors::logits_input(level)].dim(1) / std::ssize(op.anchors[level]);
}

void scan(const BestAnchors& op, const simd::BoxLoops& loops, const Operands& io,
          Stretch& stretch) {
  const TensorView& given = io.inputs[BestAnchors::kThresholds];
  const Thresholds thresholds{given.as<float>(), given.dim(1)};
  const int64_t classes = classes_in(op, io, stretch.level);
  const auto passes = [&](const Ranked& logit) {
    return activate(Activation::kSigmoid, logit.value) >
           thresholds(stretch.image, (stretch.first + logit.index) % classes);
  };
  const int64_t count = logits_in(io, stretch.level);
  const float* logits = io.inputs[BestAnchors::logits_input(stretch.level)].as<float>();
  const std::span<const float> own(logits + stretch.image * count + stretch.first,
                                   std::min(kStretchLogits, count - stretch.first));
  stretch.best =
      top_k(loops, own, op.per_level, {logit_below(thresholds.lowest(stretch.image)), passes});
  for (Ranked& logit : stretch.best) logit.index += stretch.first;
}

Candidates decode(const BestAnchors& op, const Operands& io, int64_t image, size_t level,
                  const std::vector<Ranked>& best) {
  const TensorView& head = io.inputs[BestAnchors::deltas_input(level)];
  const float* deltas = head.as<float>() + MapShape(head.shape()).offset(image, 0, 0);
  const AnchorGrid anchors = op.grid(level, io.inputs[BestAnchors::kImages].shape(), head.shape());
  const Extent size = size_of_image(io.inputs[BestAnchors::kSizes], image);
  const int64_t classes = classes_in(op, io, level);
  Candidates found;
  found.reserve(best.size());
  for (const Ranked& logit : best) {
    const int64_t anchor = logit.index / classes;
    const float* d = deltas + 4 * anchor;
    const Box box = op.coder.decode(anchors[static_cast<int>(anchor)], {d[0], d[1], d[2], d[3]},
                                    size.height, size.width);
    found.push_back({box, activate(Activation::kSigmoid, logit.value),
                     static_cast<int32_t>(logit.index % classes)});
  }
  return found;
}

void find_best(const BestAnchors& op, const simd::BoxLoops& loops, const Operands& io) {
  const int64_t images = io.outputs[0].dim(0);
  std::vector<Stretch> stretches;
  for (size_t level = 0; level < op.anchors.size(); ++level) {
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t first = 0; first < logits_in(io, level); first += kStretchLogits)
        stretches.push_back({image, level, first});
    }
  }
  parallel_for(std::ssize(stretches), [&](int64_t i, int) { scan(op, loops, io, stretches[i]); });
  parallel_for(images * std::ssize(op.anchors), [&](int64_t i, int) {
    const int64_t image = i % images;
    const size_t level = i / images;
    std::vector<Ranked> best;
    for (const Stretch& stretch : stretches) {
      if (stretch.image == image && stretch.level == level)
        best.insert(best.end(), stretch.best.begin(), stretch.best.end());
    }
    keep_best(best, op.per_level);
    write_level(op, image, level, decode(op, io, image, level, best), io);
  });
}

}  // namespace

Kernel make_kernel(const BestAnchors& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) { find_best(op, loops, io); };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("best_anchors"), run}));
}

}  // namespace boxcar::cpu
