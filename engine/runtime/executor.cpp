#include "engine/runtime/executor.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/runtime/graph_run.h"

namespace boxcar {

std::vector<Tensor> execute(const CompiledModel& model, const Plan& plan,
                            const std::vector<WriteInput>& inputs, Arena& arena,
                            Profiler* profiler) {
  const Graph& graph = model.graph();
  require(inputs.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
          " inputs, not ", inputs.size());
  std::byte* memory = arena.reserve(model.backend(), plan.arena_bytes);
  const auto queue = arena.open_queue(model.backend(), plan.threads);
  RunState state{model.backend(), *queue, plan.threads};
  state.heap_limit = std::min(state.heap_limit, arena.heap_limit);
  GraphRun run(model, plan, memory, state);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i](*queue, run.view(graph.inputs[i]));
  std::vector<Tensor> outputs = run.run(profiler);
  model.note_heap_bytes(state.most_heap_bytes);
  return outputs;
}

}  // namespace boxcar
