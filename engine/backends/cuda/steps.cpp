#include "engine/backends/cuda/steps.h"

#include "engine/backends/cuda/cuda_queue.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/arithmetic.h"

namespace boxcar::cuda {

size_t add_scratch(Step& step, size_t bytes) {
  const size_t offset = round_up(static_cast<int64_t>(step.scratch_bytes), kAlignment);
  step.scratch_bytes = offset + bytes;
  return offset;
}

Step converting(const Types& given, const Types& wanted, Step step) {
  struct Conversion {
    size_t input;
    TensorType type;
    size_t offset;
  };
  std::vector<Conversion> conversions;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != wanted[i])
      conversions.push_back({i, wanted[i], add_scratch(step, wanted[i].bytes())});
  }
  if (conversions.empty()) return step;
  step.run = [run = std::move(step.run), conversions](const Operands& original) {
    Operands io = original;
    for (const auto& [input, type, offset] : conversions) {
      io.inputs[input] = {type, io.scratch + offset};
      CudaQueue::of(io).convert(original.inputs[input], io.inputs[input]);
    }
    run(io);
  };
  return step;
}

Step host_step(const Op& op) {
  const auto run = [op](const Operands& io) {
    std::vector<TensorView> inputs = io.inputs;
    std::vector<Tensor> copies;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shapes_from(op, i) || reads_type_only(op, i)) continue;
      inputs[i] = copies.emplace_back(io.queue->download(inputs[i]));
    }
    std::vector<Tensor> results;
    results.reserve(io.outputs.size());
    for (const TensorView& output : io.outputs)
      results.emplace_back(TensorType{output.type.dtype, output.shape()});
    compute_on_host(op, std::move(inputs), {results.begin(), results.end()});
    for (size_t i = 0; i < results.size(); ++i) {
      io.queue->upload(io.outputs[i],
                       [&](const TensorView& host) { copy_elements(results[i], host); });
    }
  };
  return {.kernel = kHostKernel, .run = run, .waits = true};
}

}  // namespace boxcar::cuda
