#include "engine/backends/cpu/layouts.h"

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/host/block.h"

namespace boxcar::cpu {

Kernel in_layout(Layout layout, const Op& op, Kernel kernel) {
  return [layout, op, kernel = std::move(kernel)](const Signature& given) {
    Signature wanted = given;
    std::vector<size_t> moved;
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      TensorType& input = wanted.inputs[i];
      if (input.rank() != 4 || input.layout == layout || is_parameter(op, i) ||
          reads_type_only(op, i))
        continue;
      input.layout = layout;
      moved.push_back(i);
    }
    Step step = kernel(wanted);
    if (moved.empty()) return step;
    step.takes_part = {};

    std::vector<size_t> offsets;
    for (const size_t i : moved) {
      offsets.push_back(round_up(static_cast<int64_t>(step.scratch_bytes), kAlignment));
      step.scratch_bytes = offsets.back() + wanted.inputs[i].bytes();
    }
    step.run = [run = std::move(step.run), moved, offsets, layout](const Operands& given) {
      Operands io = given;
      for (size_t i = 0; i < moved.size(); ++i) {
        TensorView& input = io.inputs[moved[i]];
        input.type.layout = layout;
        input.data = io.scratch + offsets[i];
        host::copy(host::Block(given.inputs[moved[i]]), host::Block(input), on_threads());
      }
      run(io);
    };
    return step;
  };
}

}  // namespace boxcar::cpu
