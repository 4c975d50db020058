#pragma once

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/runtime/executor.h"

namespace boxcar {

/// Each way that this processor has to run int8.
inline std::vector<CpuOptions> int8_ways() {
  std::vector<CpuOptions> ways;
  for (const InstructionSet set : supported_instruction_sets()) {
    ways.push_back({set, Precision::kInt8, false});
    if (has_vnni(set)) ways.push_back({set, Precision::kInt8, true});
  }
  return ways;
}

inline std::vector<Tensor> run_on(const CompiledModel& model, const std::vector<Tensor>& inputs,
                                  int threads, Profiler* profiler = nullptr) {
  std::vector<Shape> shapes;
  std::vector<WriteInput> writers;
  for (const Tensor& input : inputs) {
    shapes.push_back(input.shape());
    writers.emplace_back([input](const TensorView& view) { copy_elements(input, view); });
  }
  Arena arena;
  return execute(model, *model.plan(shapes, threads), writers, arena, profiler);
}

/// Each step's kernel, without its instruction set, and each followed by a space.
inline std::string kernels_of(const Profiler& profiler) {
  std::string names;
  for (const OperatorProfile& step : profiler.operators()) {
    names += step.info.kernel.substr(0, step.info.kernel.find(':')) + " ";
  }
  return names;
}

}  // namespace boxcar
