#include "engine/runtime/executor.h"

#include <chrono>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// The direct algorithm's work for a step, which is less than its shapes say if rows are unused.
double direct_work(const Node& node, const Plan& plan, const Operands& operands, Queue& queue) {
  const Signature signature = signature_of(node, plan);
  const double all = multiply_adds(node.op, signature.inputs, signature.outputs);
  if (operands.live_rows == nullptr || all == 0) return all;
  const Tensor rows = queue.download({i32({1}), const_cast<int32_t*>(operands.live_rows)});
  return all * *rows.as<int32_t>() / static_cast<double>(signature.outputs[0].shape[0]);
}

}  // namespace

std::vector<Tensor> execute(const CompiledModel& model, const Plan& plan,
                            const std::vector<WriteInput>& inputs, Arena& arena,
                            Profiler* profiler) {
  const Graph& graph = model.graph();
  require(inputs.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
          " inputs, not ", inputs.size());
  std::byte* memory = arena.reserve(model.backend(), plan.arena_bytes);
  const auto view = [&](ValueId id) {
    return TensorView{plan.types[id], model.address(id, plan, memory)};
  };

  const auto queue = model.backend().open_queue(plan.threads);
  for (size_t i = 0; i < inputs.size(); ++i) queue->upload(view(graph.inputs[i]), inputs[i]);

  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Node& node = graph.nodes[index];
    Operands operands{.scratch = memory + plan.scratch_offsets[index]};
    for (const ValueId id : node.inputs) operands.inputs.push_back(view(id));
    for (const ValueId id : node.outputs) operands.outputs.push_back(view(id));
    if (node.live_rows) operands.live_rows = view(*node.live_rows).as<int32_t>();
    std::atomic<int64_t> counted = 0;
    if (profiler != nullptr) operands.multiply_adds = &counted;

    const auto start = std::chrono::steady_clock::now();
    with_context(node.name, [&] { queue->run(plan.steps[index], operands); });
    if (profiler != nullptr) {
      queue->finish();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      const double direct = direct_work(node, plan, operands, *queue);
      profiler->record(index, model.describe_step(plan, index), taken.count(), direct,
                       counted > 0 ? static_cast<double>(counted) : direct);
    }
  }

  std::vector<Tensor> outputs;
  for (const ValueId id : graph.outputs) outputs.push_back(queue->download(view(id)));
  return outputs;
}

}  // namespace boxcar
