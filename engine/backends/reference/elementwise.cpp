#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {

void run(const Activate& op, const Operands& io) {
  copy_elements(io.inputs[0], io.outputs[0]);
  for (float& value : io.outputs[0].values<float>()) value = activate(op.activation, value);
}

}  // namespace boxcar::reference
