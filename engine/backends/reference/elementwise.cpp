#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {

void run(const Activate& op, const Operands& io) {
  copy_elements(io.inputs[0], io.outputs[0]);
  for (float& value : io.outputs[0].values<float>()) value = activate(op.activation, value);
}

void run(const Quantize& op, const Operands& io) {
  const TensorView& output = io.outputs[0];
  copy_elements(io.inputs[0], output);
  const Grid& grid = *op.grid;
  const int64_t stride = grid.stride_in(output.type);
  for (int64_t i = 0; i < output.type.elements(); ++i) {
    float& value = output.as<float>()[i];
    value = grid.nearest(value, i / stride % grid.channels());
  }
}

}  // namespace boxcar::reference
