#include "engine/runtime/compiled_model.h"

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"
#include "engine/graph/printer.h"
#include "engine/passes/passes.h"
#include "engine/runtime/memory_plan.h"

namespace boxcar {
namespace {

/// A slot for each value, then one for each step's scratch.
std::vector<Slot> lifetimes(const Graph& graph, const Plan& plan) {
  std::vector<Slot> slots(graph.values.size());
  for (const ValueId id : graph.inputs) slots[id] = {plan.types[id].bytes(), -1, -1};
  int step = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.reads()) slots[id].last = step;
    for (const ValueId id : node.outputs) slots[id] = {plan.types[id].bytes(), step, step};
    slots.push_back({plan.steps[step].scratch_bytes, step, step});
    ++step;
  }
  for (const ValueId id : graph.outputs) slots[id].last = step;
  return slots;
}

/// Merges the slot of each output that can overwrite an input into that input's. Returns, for each
/// value, the one whose slot it is in.
ValueIds share_slots(const Graph& graph, const Plan& plan, std::vector<Slot>& slots) {
  ValueIds owners(graph.values.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (size_t step = 0; step < graph.nodes.size(); ++step) {
    const Node& node = graph.nodes[step];
    const size_t index = plan.steps[step].may_overwrite.value_or(node.inputs.size());
    if (index >= node.inputs.size()) continue;
    const ValueId input = node.inputs[index];
    const ValueId output = node.outputs[0];
    Slot& slot = slots[owners[input]];
    if (slot.bytes == 0 || slot.last != static_cast<int>(step) ||
        plan.types[input] != plan.types[output] || std::ranges::count(node.inputs, input) > 1) {
      continue;
    }
    slot.last = std::exchange(slots[output], {}).last;
    owners[output] = owners[input];
  }
  return owners;
}

}  // namespace

Signature signature_of(const Node& node, const Plan& plan) {
  Signature signature{.threads = plan.threads};
  for (const ValueId id : node.inputs) signature.inputs.push_back(plan.types[id]);
  for (const ValueId id : node.outputs) signature.outputs.push_back(plan.types[id]);
  return signature;
}

CompiledModel::CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, int threads)
    : graph_(std::move(graph)), backend_(std::move(backend)) {
  const PassTarget target = {[&](const Op& op, const std::vector<Tensor>& inputs) {
                               return evaluate(*backend_, op, inputs, threads);
                             },
                             [&](Activation activation) { return backend_->fuses(activation); }};
  optimize(graph_, target);
  kernels_ = backend_->compile(graph_, threads);

  for (Value& value : graph_.values) {
    constants_.push_back(value.constant.defined() ? backend_->place(value.constant) : Buffer());
    value.constant = {};
  }
  for (const int producer : graph_.producers()) in_arena_.push_back(producer >= 0);
  for (const ValueId id : graph_.inputs) in_arena_[id] = true;
}

std::shared_ptr<const Plan> CompiledModel::plan(const std::vector<Shape>& input_shapes,
                                                int threads) const {
  return plans_.get({input_shapes, threads},
                    [&] { return std::make_shared<const Plan>(make_plan(input_shapes, threads)); });
}

Plan CompiledModel::make_plan(const std::vector<Shape>& input_shapes, int threads) const {
  Plan plan{.threads = threads, .types = infer_types(graph_, input_shapes)};
  for (ValueId id = 0; id < plan.types.size(); ++id) {
    if (in_arena_[id]) plan.types[id].layout = backend_->layout_for(plan.types[id]);
  }
  for (size_t index = 0; index < kernels_.size(); ++index) {
    const Node& node = graph_.nodes[index];
    plan.steps.push_back(
        with_context(node.name, [&] { return kernels_[index](signature_of(node, plan)); }));
  }

  std::vector<Slot> slots = lifetimes(graph_, plan);
  const ValueIds owners = share_slots(graph_, plan, slots);
  plan.arena_bytes = place_slots(slots);
  for (const ValueId owner : owners) plan.offsets.push_back(slots[owner].offset);
  for (size_t i = owners.size(); i < slots.size(); ++i) {
    plan.scratch_offsets.push_back(slots[i].offset);
  }
  return plan;
}

OperatorInfo CompiledModel::describe_step(const Plan& plan, size_t index) const {
  const Node& node = graph_.nodes[index];
  const TensorType& output = plan.types[node.outputs[0]];
  return {node.name, describe(node), plan.steps[index].kernel,
          to_string(TensorType{output.dtype, output.shape})};
}

}  // namespace boxcar
