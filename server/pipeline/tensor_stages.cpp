#include "server/pipeline/tensor_stages.h"

#include <algorithm>
#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"

namespace boxcar {
namespace {

size_t bytes_of(const std::vector<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.type.bytes();
  return bytes;
}

void check_size(const char* what, size_t bytes, const PipelineOptions& limits) {
  if (bytes <= limits.max_tensor_bytes) return;
  fail(Code::kTooLarge, "the request's ", what, " have ", format_bytes(bytes),
       ", and the limit is ", format_bytes(limits.max_tensor_bytes),
       "; send less at once, or raise --max-tensor-bytes");
}

}  // namespace

JobSpec job_for(const Model& model, const std::vector<Tensor>& inputs, const Resources& resources) {
  const size_t room = model.device->memory;
  const TensorGraph::Needs needs = model.graph->needs(inputs, room > 0 ? 1 : resources.cores);
  if (room > 0 && needs.arena > room) {
    fail(Code::kTooLarge, "these inputs take ", format_bytes(needs.arena), ", and the GPU has ",
         format_bytes(room), "; send less at once");
  }
  std::string shapes;
  for (const Tensor& input : inputs) shapes += to_string(input.shape());
  JobSpec spec{
      .model = model.key,
      .shape = std::hash<std::string>()(shapes),
      .size = static_cast<double>(std::max<size_t>(bytes_of(inputs), 1)),
      // The outputs are copied out of the arena, and again into the reply.
      .bytes = bytes_of(inputs) + 2 * needs.outputs,
      .workspace = room > 0 ? 0 : needs.arena + std::min(needs.other, resources.memory / 4),
      .batching = model.batching,
      .owner = model.name};
  if (!model.graph->can_batch(inputs)) spec.batching.max_batch_size = 1;
  return spec;
}

JobSpec admit_tensors(Task& task, const PipelineOptions& limits, const Resources& resources) {
  const TensorGraph& graph = *task.model->graph;
  require(task.request.tensors.has_value(), "the model ", quote(task.model->name),
          " takes plain tensors (", to_string(graph.inputs()),
          ") and not images; call it through the Open Inference Protocol");
  task.inputs = graph.arrange(*std::exchange(task.request.tensors, {}));
  check_size("inputs", bytes_of(task.inputs), limits);
  JobSpec spec = job_for(*task.model, task.inputs, resources);
  check_size("outputs", (spec.bytes - bytes_of(task.inputs)) / 2, limits);
  return spec;
}

void run_tensor_batch(std::span<Task* const> tasks, const PipelineOptions& limits, Arena& arena,
                      const Lease& lease) {
  const int threads = lease.threads();
  std::vector<TensorGraph::Tensors> inputs;
  for (const Task* task : tasks) inputs.push_back(task->inputs);
  const ThreadScope scope(threads);
  const TimePoint start = steady_now();
  auto outputs = tasks.front()->model->copy_for(lease.worker).graph->run(inputs, threads, arena);
  const Seconds inference = steady_now() - start;
  for (size_t i = 0; i < tasks.size(); ++i) {
    // Again, since a shape may depend on data.
    check_size("outputs", bytes_of(outputs[i]), limits);
    Reply& reply = tasks[i]->reply;
    reply.outputs = std::move(outputs[i]);
    reply.rows = tasks[i]->model->graph->can_batch(inputs[i]) ? inputs[i][0].dim(0) : 1;
    reply.timings.inference = inference;
    reply.batch_size = static_cast<int>(tasks.size());
  }
}

}  // namespace boxcar
