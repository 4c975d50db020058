#include "server/pipeline/tensor_model.h"

#include <algorithm>
#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "server/pipeline/chore.h"

namespace boxcar {
namespace {

size_t bytes_of(const std::vector<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.type.bytes();
  return bytes;
}

std::string shapes_of(const std::vector<Tensor>& tensors) {
  std::string shapes;
  for (const Tensor& tensor : tensors) shapes += to_string(tensor.shape()) + ';';
  return shapes;
}

void check_size(const char* what, size_t bytes, const PipelineOptions& limits) {
  if (bytes <= limits.max_tensor_bytes) return;
  fail(Code::kTooLarge, "the request's ", what, " have ", format_bytes(bytes),
       ", and the limit is ", format_bytes(limits.max_tensor_bytes),
       "; send less at once, or raise --max-tensor-bytes");
}

}  // namespace

TensorModel::TensorModel(std::string name, int64_t version, std::vector<DeviceHandle> devices,
                         std::vector<std::unique_ptr<const TensorGraph>> graphs)
    : Model(std::move(name), version, std::move(devices), graphs.front()->info().settings),
      graphs_(std::move(graphs)),
      signature_{.inputs = graph().inputs(),
                 .outputs = graph().outputs(),
                 .joins_rows = graph().batches()} {}

std::string TensorModel::summary() const {
  return cat(", which takes ", to_string(graph().inputs()), " and is ",
             graph().batches() ? "" : "not ", "batched,");
}

MemoryNeeds TensorModel::planned_needs(const std::vector<Tensor>& inputs,
                                       const Resources& resources) const {
  const size_t room = device().memory;
  const TensorGraph::Needs needs = graph().needs(inputs, room > 0 ? 1 : resources.cores);
  if (room > 0 && needs.arena > room) {
    fail(Code::kTooLarge, "these inputs take ", format_bytes(needs.arena), ", and the GPU has ",
         format_bytes(room), "; send less at once");
  }
  // The outputs are copied out of the arena, and again into the reply.
  return {.bytes = 2 * needs.outputs, .workspace = room > 0 ? 0 : needs.arena};
}

void TensorModel::note_other_bytes(const std::vector<Tensor>& inputs, int threads) const {
  if (device().memory == 0) other_bytes_ = graph().needs(inputs, threads).other;
}

JobSpec TensorModel::unplanned_job(const std::vector<Tensor>& inputs,
                                   const Resources& resources) const {
  JobSpec spec{.model = key,
               .shape = std::hash<std::string>()(shapes_of(inputs)),
               .size = static_cast<double>(std::max<size_t>(bytes_of(inputs), 1)),
               .bytes = bytes_of(inputs),
               .workspace = std::min<size_t>(other_bytes_, resources.memory / 4),
               .batching = batching,
               .owner = name};
  if (!graph().can_batch(inputs)) spec.batching.max_batch_size = 1;
  return spec;
}

JobSpec TensorModel::admit(Task& task, const PipelineOptions& limits,
                           const Resources& resources) const {
  require(task.request.tensors.has_value(), "the model ", quote(name), " takes plain tensors (",
          to_string(graph().inputs()),
          ") and not images; call it through the Open Inference Protocol");
  task.inputs = graph().arrange(*std::exchange(task.request.tensors, {}));
  check_size("inputs", bytes_of(task.inputs), limits);
  task.plan_name = cat('(', shapes_of(task.inputs), ')');
  return unplanned_job(task.inputs, resources);
}

MemoryNeeds TensorModel::plan(const Task& task, const PipelineOptions& limits,
                              const Resources& resources) const {
  const MemoryNeeds needs = planned_needs(task.inputs, resources);
  check_size("outputs", needs.bytes / 2, limits);
  return needs;
}

void TensorModel::set_up_gpus(const Task& task, int /*largest_batch*/) const {
  for (const auto& copy : graphs_) copy->set_up(task.inputs, 1);
}

void TensorModel::run(std::span<Task* const> tasks, const BatchContext& context) const {
  // A client's data can decide these shapes, so they are known only now.
  context.arena.heap_limit = context.memory_budget / 2;
  std::vector<TensorGraph::Tensors> inputs;
  for (const Task* task : tasks) inputs.push_back(task->inputs);
  const ThreadScope scope(context.threads);
  const TimePoint start = steady_now();
  auto outputs = graph(context.worker).run(inputs, context.threads, context.arena);
  const Seconds inference = steady_now() - start;
  note_other_bytes(inputs.front(), context.threads);
  for (size_t i = 0; i < tasks.size(); ++i) {
    // Again, since a shape may depend on data.
    check_size("outputs", bytes_of(outputs[i]), context.limits);
    Reply& reply = tasks[i]->reply;
    reply.outputs = std::move(outputs[i]);
    reply.rows = graph().can_batch(inputs[i]) ? inputs[i][0].dim(0) : 1;
    reply.timings.inference = inference;
    reply.batch_size = static_cast<int>(tasks.size());
  }
}

std::optional<Error> TensorModel::warm_up(Scheduler& scheduler, const Resources& resources) const {
  const std::vector<Tensor> inputs = graph().example();
  const auto work = [&](Arena& arena, const Lease& lease) {
    graph(lease.worker).run({&inputs, 1}, lease.threads(), arena);
    note_other_bytes(inputs, lease.threads());
  };
  auto error = error_of([&] {
    JobSpec spec = unplanned_job(inputs, resources);
    spec.add(planned_needs(inputs, resources));
    do_chore(scheduler, spec, work);
  });
  if (!error || error->code() == Code::kUnavailable) return std::nullopt;
  if (error->code() == Code::kInvalidArgument) return error;
  fail(error->code(), "model ", quote(name), " cannot run: ", error->what());
}

}  // namespace boxcar
