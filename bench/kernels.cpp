// Each hot kernel, and the processor's peak, at each vector width that it has.
//
//   BOXCAR_THREADS=2 build/bench/kernels --benchmark_filter=layer3.*avx2

#include <benchmark/benchmark.h>

#include <cstdlib>

#include "bench/peak.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/graph/builder.h"
#include "engine/runtime/executor.h"
#include "tests/cases/hot_kernels.h"

namespace boxcar {
namespace {

void time_peak(benchmark::State& state, InstructionSet set, int threads) {
  const ThreadScope scope(threads);
  const int64_t pieces = 100 * threads;
  const int64_t each = multiply_in_registers(set);
  while (state.KeepRunning()) {
    parallel_for(pieces, [&](int64_t, int) { multiply_in_registers(set); });
  }
  state.counters["MAC/s"] = {static_cast<double>(pieces * each),
                             benchmark::Counter::kIsIterationInvariantRate};
}

/// Through the executor, whose profiler leaves out the filling of the inputs.
void time_kernel(benchmark::State& state, const HotKernel& kernel, InstructionSet set,
                 int threads) {
  Random random;
  const auto backend = make_cpu_backend(set);
  GraphBuilder builder;
  ValueIds ids;
  std::vector<Shape> shapes;
  std::vector<WriteInput> writers;
  for (const Tensor& input : kernel.inputs(random, 1)) {
    if (is_parameter(kernel.op, ids.size()) || shapes_from(kernel.op, ids.size())) {
      ids.push_back(builder.constant("parameter", input));
      continue;
    }
    ids.push_back(builder.input("input", input.type));
    shapes.push_back(input.shape());
    const Tensor laid_out(backend->input_type(input.type));
    copy_elements(input, laid_out);
    writers.emplace_back([laid_out](const TensorView& view) { copy_elements(laid_out, view); });
  }
  const ValueIds outputs = builder.nodes(kernel.name, kernel.op, ids);
  const CompiledModel model(std::move(builder).finish(outputs), backend, threads);
  const auto plan = model.plan(shapes, threads);
  Arena arena;
  ThreadScope::take_most_pieces();
  execute(model, *plan, writers, arena);
  state.counters["pieces"] = static_cast<double>(ThreadScope::take_most_pieces());

  double least = HUGE_VAL;
  while (state.KeepRunning()) {
    Profiler profiler;
    execute(model, *plan, writers, arena, &profiler);
    const OperatorProfile& profile = profiler.operators().front();
    state.SetIterationTime(profile.seconds);
    least = std::min(least, profile.seconds);
    state.counters["MAC/s"] = {profile.multiply_adds,
                               benchmark::Counter::kIsIterationInvariantRate};
  }
  state.counters["least_ms"] = 1000 * least;
  state.SetLabel(plan->steps.front().kernel);
}

void register_all(int threads) {
  for (const InstructionSet set : supported_instruction_sets()) {
    const std::string suffix = std::string("/") + to_string(set);
    benchmark::RegisterBenchmark(("peak" + suffix).c_str(), time_peak, set, threads)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
    for (const HotKernel& kernel : hot_kernels()) {
      benchmark::RegisterBenchmark((kernel.name + suffix).c_str(), time_kernel, kernel, set,
                                   threads)
          ->UseManualTime()
          ->Iterations(10)
          ->Unit(benchmark::kMillisecond);
    }
  }
}

}  // namespace
}  // namespace boxcar

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const char* threads = std::getenv("BOXCAR_THREADS");
  boxcar::register_all(threads != nullptr ? std::max(std::atoi(threads), 1) : 1);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
