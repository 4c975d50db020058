#include "engine/runtime/graph_run.h"

#include <algorithm>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error.h"
#include "engine/graph/inference.h"
#include "engine/runtime/control_flow.h"

namespace boxcar {

Buffer RunState::allocate(size_t bytes) {
  if (bytes > heap_limit - heap_bytes) {
    fail(Code::kTooLarge, "the tensors whose shapes depend on data would take more than ",
         format_bytes(heap_limit),
         heap_limit < kMostHeapBytes ? "; raise --max-memory" : "; the model may be damaged");
  }
  const Buffer memory = queue.allocate(bytes);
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

TensorView GraphRun::view(ValueId id) {
  switch (plan_.places[id]) {
    case Place::kConstant:
      return {plan_.types[id], model_.constant(id)};
    case Place::kPlan:
      return {plan_.types[id], plan_.known.at(id).placed.data()};
    case Place::kArena:
      return {plan_.types[id], arena_ + plan_.offsets[id], plan_.part_strides[id]};
    case Place::kHeap:
      break;
  }
  Held& held = heap_[id];
  if (held.view.data == nullptr && held.host.defined()) {
    held.memory = state_.queue.place(held.host);
    held.view.data = held.memory.data();
    if (state_.backend.on_host()) held.host = {};  // A later step may then overwrite it.
  }
  return held.view;
}

const TensorType& GraphRun::type_of(ValueId id) const {
  return plan_.places[id] == Place::kHeap ? heap_[id].view.type : plan_.types[id];
}

const Tensor& GraphRun::host_copy(ValueId id) const {
  if (plan_.places[id] == Place::kPlan) return plan_.known.at(id).contents;
  return model_.graph().is_constant(id) ? model_.graph().values[id].constant : heap_[id].host;
}

const Tensor& GraphRun::fetch(ValueId id) {
  if (!host_copy(id).defined()) heap_[id].host = state_.queue.download(view(id));
  return host_copy(id);
}

void GraphRun::hold_on_host(const Node& node, const std::vector<Tensor>& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    heap_[node.outputs[i]] = {{results[i].type}, {}, results[i]};
  }
}

void GraphRun::lend_inputs(std::span<const TensorView> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) heap_[model_.graph().inputs[i]] = {inputs[i]};
}

std::vector<Tensor> GraphRun::run(Profiler* profiler) {
  const auto run_steps = [&] {
    for (const PlannedStep& planned : plan_.steps) {
      run_step(planned, profiler);
      for (const ValueId id : planned.last_reads) heap_[id] = {};
    }
  };
  if (plan_.is_routine && profiler == nullptr) {
    state_.queue.run({plan_.id, arena_}, run_steps);
  } else {
    run_steps();
  }
  std::vector<TensorView> outputs;
  outputs.reserve(plan_.outputs.size());
  for (const ValueId id : plan_.outputs) outputs.push_back(view(id));
  return state_.queue.download_all(outputs);
}

void GraphRun::run_step(const PlannedStep& planned, Profiler* profiler) {
  Operands io;
  if (profiler == nullptr) {
    dispatch(planned, io);
    return;
  }
  const Node& node = model_.graph().nodes[planned.node];
  state_.queue.finish();
  const auto start = std::chrono::steady_clock::now();
  std::atomic<int64_t> counted = 0;
  io.multiply_adds = &counted;
  std::string kernel = dispatch(planned, io);
  state_.queue.finish();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  const double direct = direct_work(node);
  profiler->record(planned.node, describe_run(node, std::move(kernel), type_of(node.outputs[0])),
                   taken.count(), direct, counted > 0 ? static_cast<double>(counted) : direct);
  if (profiler->watch) profiler->watch(planned.node, io);
}

/// The direct algorithm's work for a step, which is less than its shapes say if rows are unused.
double GraphRun::direct_work(const Node& node) {
  const auto types = [&](const ValueIds& ids) {
    Types all;
    for (const ValueId id : ids) all.push_back(type_of(id));
    return all;
  };
  const double all = multiply_adds(node.op, types(node.inputs), types(node.outputs));
  if (!node.live_rows || all == 0) return all;
  return all * number_of(fetch(*node.live_rows)) /
         static_cast<double>(type_of(node.outputs[0]).shape[0]);
}

std::string GraphRun::dispatch(const PlannedStep& planned, Operands& io) {
  const Node& node = model_.graph().nodes[planned.node];
  io.inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) {
    io.inputs.push_back(shapes_from(node.op, io.inputs.size()) ? TensorView(fetch(id))
                                                               : TensorView{type_of(id)});
  }
  const auto find_the_rest = [&] {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!shapes_from(node.op, i)) io.inputs[i] = view(node.inputs[i]);
    }
  };

  if (!subgraphs(node.op).empty()) {
    find_the_rest();
    hold_on_host(node, with_context(node.name, [&] {
                   return run_subgraphs(node.op, model_.subgraphs_of(planned.node), io.inputs,
                                        state_);
                 }));
    return state_.backend.on_host() ? "subgraph" : kHostKernel;
  }

  Signature signature{.threads = state_.threads};
  if (planned.late) {
    signature.inputs = types_of(io.inputs);
    signature.outputs = infer_outputs(node, io.inputs);
    if (compute_beside_device(node, io.inputs, signature.outputs)) return kHostKernel;
  }
  find_the_rest();
  if (node.live_rows) io.live_rows = view(*node.live_rows).as<int32_t>();
  if (const auto& cells = node.live_cells)
    io.live_cells = {view(cells->marks).as<uint8_t>(), cells->reach, cells->are_last};
  Buffer scratch;
  const Step late = planned.late ? prepare_late(planned, std::move(signature), scratch) : Step();
  io.scratch = planned.late ? scratch.data() : arena_ + planned.scratch_offset;
  for (const ValueId id : node.outputs) io.outputs.push_back(view(id));
  const Step& step = planned.late ? late : static_cast<const Step&>(planned);
  with_context(node.name, [&] { state_.queue.run(step, io); });
  return step.kernel;
}

/// Keeps arithmetic on shapes off a device: a late step with small results is computed here if the
/// host has all that it reads.
bool GraphRun::compute_beside_device(const Node& node, const std::vector<TensorView>& inputs,
                                     const Types& outputs) {
  const auto is_large = [](const TensorType& type) { return type.bytes() > kMostKnownBytes; };
  if (state_.backend.on_host() || std::ranges::any_of(outputs, is_large)) return false;
  std::vector<TensorView> on_host = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (reads_type_only(node.op, i)) continue;
    if (!host_copy(node.inputs[i]).defined()) return false;
    on_host[i] = host_copy(node.inputs[i]);
  }
  const std::vector<Tensor> results(outputs.begin(), outputs.end());
  with_context(node.name, [&] {
    compute_on_host(node.op, std::move(on_host), {results.begin(), results.end()});
  });
  hold_on_host(node, results);
  return true;
}

Step GraphRun::prepare_late(const PlannedStep& planned, Signature signature, Buffer& scratch) {
  const Node& node = model_.graph().nodes[planned.node];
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
