#include "engine/backends/greedy_nms.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {

void run(const IndexedRoiAlign& op, const Operands& io) {
  op.check_boxes(io.inputs);
  TensorView pooled = io.outputs[0];
  pooled.type.shape[0] = 1;
  for (int64_t row = 0; row < io.outputs[0].dim(0); ++row) {
    const Tensor counts = Tensor::zeros({io.inputs[0].dim(0)}, DType::kI32);
    counts.as<int32_t>()[io.inputs[2].as<int64_t>()[row]] = 1;
    pooled.data = io.outputs[0].as<float>() + row * pooled.type.elements();
    run(op.pool, {{{f32({1, 4}), io.inputs[1].as<Box>() + row}, counts, io.inputs[0]}, {pooled}});
  }
}

void run(const NonMaxSuppression& op, const Operands& io) {
  host::select_boxes(op, io, [](Candidates candidates, float threshold, size_t most) {
    sort_by_score(candidates);
    return greedy_nms(candidates, threshold, most, Within::kAll);
  });
}

}  // namespace boxcar::reference
