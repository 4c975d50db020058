#include "engine/backends/box_lists.h"
#include "engine/backends/reference/kernels.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::reference {

void run(const RotatedNms& op, const Operands& io) {
  for (int64_t n = 0; n < io.inputs[0].dim(0); ++n) {
    const Candidates found = read_detections(n, io);
    Candidates kept;
    for (auto one = found.begin(); one != found.end(); ++one) {
      const auto suppresses = [&](const Candidate& better) {
        return (!op.within_classes || better.group == one->group) &&
               probabilistic_iou(gaussian_of(n, better, io), gaussian_of(n, *one, io)) >
                   OverlapLimits::of(op, io.inputs)(n);
      };
      if (std::none_of(found.begin(), one, suppresses)) kept.push_back(*one);
    }
    write_detections(n, kept, io);
  }
}

}  // namespace boxcar::reference
