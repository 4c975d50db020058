#include "engine/graph/ops/overlap_limits.h"

namespace boxcar {

void expect_own_inputs(const Types& inputs, size_t own) {
  expect_inputs(inputs, inputs.size() > own ? own + 1 : own);
}

void expect_overlaps(const Types& inputs, size_t own, int64_t images) {
  if (inputs.size() > own) expect("overlaps", inputs.back(), {images});
}

}  // namespace boxcar
