#include "engine/backends/cpu/roi_align.h"
#include "engine/backends/cpu/selection.h"

namespace boxcar::cpu {

Kernel make_kernel(const IndexedRoiAlign& op, const Site& site) {
  const auto run = [op, loops = site.loops.pixels](const Operands& io) {
    op.check_boxes(io.inputs);
    const MapShape out(io.outputs[0].shape());
    const auto images = io.inputs[2].values<const int64_t>();
    for (int64_t first = 0, end = 0; first < std::ssize(images); first = end) {
      while (end < std::ssize(images) && images[end] == images[first]) ++end;
      pool_regions(op.pool, loops, {io.inputs[1], {}, io.inputs[0]}, images[first], first, end,
                   io.outputs[0].as<float>() + out.offset(first, 0, 0));
    }
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("roi_align"), run}));
}

Kernel make_kernel(const NonMaxSuppression& op, const Site& site) {
  const auto run = [op, loops = site.loops.boxes](const Operands& io) {
    host::select_boxes(op, io, [&](const Candidates& candidates, float threshold, size_t most) {
      return suppress(loops, candidates, {threshold, most, /*within_groups=*/false});
    });
  };
  return fixed_kernel({site.loops.name("nms"), run});
}

}  // namespace boxcar::cpu
