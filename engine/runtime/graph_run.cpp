#include "engine/runtime/graph_run.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/graph/printer.h"
#include "engine/runtime/control_flow.h"

namespace boxcar {
namespace {

Types types_of(const std::vector<TensorView>& views) {
  Types types;
  types.reserve(views.size());
  for (const TensorView& view : views) types.push_back(view.type);
  return types;
}

/// The direct algorithm's work for a step, which is less than its shapes say if rows are unused.
double direct_work(const Node& node, const Operands& io, Queue& queue) {
  const double all = multiply_adds(node.op, types_of(io.inputs), types_of(io.outputs));
  if (io.live_rows == nullptr || all == 0) return all;
  const Tensor rows = queue.download({i32({1}), const_cast<int32_t*>(io.live_rows)});
  return all * *rows.as<int32_t>() / static_cast<double>(io.outputs[0].dim(0));
}

}  // namespace

Buffer RunState::allocate(size_t bytes) {
  if (bytes > kMostHeapBytes - heap_bytes) {
    fail(Code::kTooLarge, "the tensors whose shapes depend on data would take more than ",
         format_bytes(kMostHeapBytes), "; the model may be damaged");
  }
  const Buffer memory = backend.allocate(bytes);
  most_heap_bytes = std::max(most_heap_bytes, heap_bytes += bytes);
  return {{memory.data(), [this, memory](void*) { heap_bytes -= memory.size(); }}, bytes};
}

void RunState::count_round() {
  const auto now = std::chrono::steady_clock::now();
  if (rounds++ == 0) first_round = now;
  require(rounds <= kMostRounds && now - first_round < kLongestLooping,
          "the loop does not end: it was stopped after ", rounds - 1, " rounds (the limits are ",
          kMostRounds, " rounds and ", kLongestLooping.count(), " s); check the model's export");
}

GraphRun::GraphRun(const CompiledModel& model, const Plan& plan, std::byte* arena, RunState& state)
    : model_(model), plan_(plan), arena_(arena), state_(state), heap_(plan.places.size()) {}

TensorView GraphRun::view(ValueId id) const {
  switch (plan_.places[id]) {
    case Place::kConstant:
      return {plan_.types[id], model_.constant(id)};
    case Place::kPlan:
      return {plan_.types[id], plan_.known.at(id).data()};
    case Place::kArena:
      return {plan_.types[id], arena_ + plan_.offsets[id]};
    case Place::kHeap:
      break;
  }
  return heap_[id].view;
}

void GraphRun::lend_inputs(std::span<const TensorView> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) heap_[model_.graph().inputs[i]] = {inputs[i]};
}

std::vector<Tensor> GraphRun::run(Profiler* profiler) {
  for (const PlannedStep& planned : plan_.steps) {
    run_step(planned, profiler);
    for (const ValueId id : planned.last_reads) heap_[id] = {};
  }
  std::vector<Tensor> outputs;
  for (const ValueId id : model_.graph().outputs)
    outputs.push_back(state_.queue.download(view(id)));
  return outputs;
}

void GraphRun::run_step(const PlannedStep& planned, Profiler* profiler) {
  const Node& node = model_.graph().nodes[planned.node];
  const auto start = std::chrono::steady_clock::now();
  std::atomic<int64_t> counted = 0;
  Operands io{.multiply_adds = profiler != nullptr ? &counted : nullptr};
  io.inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) io.inputs.push_back(view(id));
  if (node.live_rows) io.live_rows = view(*node.live_rows).as<int32_t>();

  Step late{"subgraph"};
  if (!subgraphs(node.op).empty()) {
    const std::vector<Tensor> results = with_context(node.name, [&] {
      return run_subgraphs(node.op, model_.subgraphs_of(planned.node), io.inputs, state_);
    });
    for (size_t i = 0; i < results.size(); ++i) {
      const Buffer memory = state_.backend.place(results[i]);
      heap_[node.outputs[i]] = {{results[i].type, memory.data()}, memory};
      io.outputs.push_back(view(node.outputs[i]));
    }
  } else {
    Buffer scratch;
    if (planned.late) late = prepare_late(planned, io, scratch);
    io.scratch = planned.late ? scratch.data() : arena_ + planned.scratch_offset;
    for (const ValueId id : node.outputs) io.outputs.push_back(view(id));
    const Step& step = planned.late ? late : static_cast<const Step&>(planned);
    with_context(node.name, [&] { state_.queue.run(step, io); });
  }

  if (profiler == nullptr) return;
  state_.queue.finish();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  const double direct = direct_work(node, io, state_.queue);
  const OperatorInfo info{node.name, describe(node), planned.late ? late.kernel : planned.kernel,
                          to_string(TensorType{io.outputs[0].type.dtype, io.outputs[0].shape()})};
  profiler->record(planned.node, info, taken.count(), direct,
                   counted > 0 ? static_cast<double>(counted) : direct);
}

Step GraphRun::prepare_late(const PlannedStep& planned, Operands& io, Buffer& scratch) {
  const Node& node = model_.graph().nodes[planned.node];
  std::vector<TensorView> on_host = io.inputs;
  std::vector<Tensor> copies;
  for (size_t i = 0; i < on_host.size(); ++i) {
    if (shapes_from(node.op, i))
      on_host[i] = copies.emplace_back(state_.queue.download(on_host[i]));
  }
  Signature signature{types_of(io.inputs), infer_outputs(node, on_host), state_.threads};
  Step step = model_.prepare(planned.node, signature);

  with_context(node.name, [&] {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorType& type = signature.outputs[i];
      Buffer memory = i == 0 ? reusable_memory(planned, step, type) : Buffer();
      if (memory.data() == nullptr) memory = state_.allocate(type.bytes());
      heap_[node.outputs[i]] = {{type, memory.data()}, memory};
    }
    if (step.scratch_bytes > 0) scratch = state_.allocate(step.scratch_bytes);
  });
  return step;
}

/// An input's memory, if the first output may have it.
Buffer GraphRun::reusable_memory(const PlannedStep& planned, const Step& step,
                                 const TensorType& output) {
  const ValueIds& inputs = model_.graph().nodes[planned.node].inputs;
  if (step.only_renames) return heap_[inputs[0]].memory;
  const size_t index = step.may_overwrite.value_or(inputs.size());
  if (index >= inputs.size()) return {};
  const ValueId id = inputs[index];
  const bool free = heap_[id].memory.is_only_copy() && heap_[id].view.type == output &&
                    std::ranges::count(planned.last_reads, id) == 1 &&
                    std::ranges::count(inputs, id) == 1;
  return free ? heap_[id].memory : Buffer();
}

}  // namespace boxcar
