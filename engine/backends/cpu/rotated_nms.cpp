#include <unordered_map>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::cpu {
namespace {

/// No two boxes overlap by more than `threshold` if probabilistic_iou()'s term for how far apart
/// they are is this large. The other term is never below half the logarithm of its epsilon.
float too_far_apart(float threshold) {
  constexpr double kMostUnlikeCredit = 9;
  const double hellinger = 1.0 - threshold;
  return static_cast<float>(kMostUnlikeCredit -
                            std::log(1 + double{Gaussian::kEpsilon} - hellinger * hellinger));
}

/// The boxes of one class so far, whether they were kept or not.
class BetterBoxes {
 public:
  /// Nearly all are ruled out a vector at a time, with no logarithm or exponential.
  bool overlap(const simd::BoxLoops& loops, const Gaussian& box, float threshold, float far) const {
    for (int64_t i = 0; (i = loops.find_near(box, blocks_, i, far)) < std::ssize(boxes_); ++i) {
      if (probabilistic_iou(boxes_[i], box) > threshold) return true;
    }
    return false;
  }

  void add(const Gaussian& box) {
    const int64_t place = std::ssize(boxes_) % simd::kWidestLanes;
    if (place == 0) blocks_.emplace_back();
    blocks_.back().set(place, box);
    boxes_.push_back(box);
  }

 private:
  std::vector<Gaussian> boxes_;
  std::vector<simd::GaussianBlock> blocks_;
};

}  // namespace

Kernel make_kernel(const RotatedNms& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    parallel_for(io.outputs[0].dim(0), [&](int64_t n, int) {
      const float threshold = OverlapLimits::of(op, io.inputs)(n);
      const float far = too_far_apart(threshold);
      std::unordered_map<int32_t, BetterBoxes> classes;
      Candidates kept;
      for (const Candidate& next : read_detections(n, io)) {
        if (std::ssize(kept) == op.capacity) break;
        const Gaussian box = gaussian_of(n, next, io);
        BetterBoxes& better = classes[op.within_classes ? next.group : 0];
        if (!better.overlap(loops, box, threshold, far)) kept.push_back(next);
        better.add(box);
      }
      write_detections(n, kept, io);
    });
  };
  return fixed_kernel({site.loops.name("rotated_nms"), run});
}

}  // namespace boxcar::cpu
