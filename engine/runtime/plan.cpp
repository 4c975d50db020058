#include "engine/runtime/plan.h"

#include <algorithm>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error_of.h"
#include "engine/graph/inference.h"
#include "engine/runtime/compiled_model.h"
#include "engine/runtime/memory_plan.h"
#include "engine/runtime/parts.h"

namespace boxcar {
namespace {

/// Gives each value its place, and lists the nodes whose results are needed and not known yet.
Plan lay_out(const CompiledModel& model, const std::vector<Known>& values, size_t outputs) {
  const Graph& graph = model.graph();
  Plan plan;
  plan.outputs = graph.outputs;
  plan.outputs.resize(std::min(outputs, graph.outputs.size()));
  plan.places.resize(values.size(), Place::kConstant);
  plan.part_strides.resize(values.size());
  plan.types.reserve(values.size());
  for (const Known& value : values) plan.types.push_back(value.type.value_or(TensorType()));
  for (const ValueId id : graph.inputs) {
    plan.places[id] = values[id].type ? Place::kArena : Place::kHeap;
  }

  std::vector<bool> needed(values.size());
  for (const ValueId id : plan.outputs) needed[id] = true;
  std::vector<bool> placed = needed;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const auto is_known = [&](ValueId id) { return values[id].contents.defined(); };
    if (std::ranges::all_of(node.outputs, is_known)) {
      for (const ValueId id : node.outputs) {
        plan.places[id] = Place::kPlan;
        const Tensor& contents = values[id].contents;
        if (needed[id])
          plan.known[id] = {contents, placed[id] ? model.backend().place(contents) : Buffer()};
      }
      continue;
    }
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; })) continue;
    PlannedStep& step = plan.steps.emplace_back();
    step.node = index;
    step.late = !values[node.outputs[0]].type || !subgraphs(node.op).empty();
    for (const ValueId id : node.outputs)
      plan.places[id] = step.late ? Place::kHeap : Place::kArena;
    const ValueIds reads = node.reads();
    for (size_t i = 0; i < reads.size(); ++i) {
      if (i >= node.inputs.size() || !shapes_from(node.op, i)) placed[reads[i]] = true;
    }
    for (const ValueIds& ids : {node.outputs, reads}) {
      for (const ValueId id : ids) {
        if (!needed[id]) step.last_reads.push_back(id);
        needed[id] = true;
      }
    }
  }
  std::ranges::reverse(plan.steps);
  for (PlannedStep& step : plan.steps) {
    std::erase_if(step.last_reads, [&](ValueId id) { return plan.places[id] != Place::kHeap; });
  }
  return plan;
}

void prepare_steps(const CompiledModel& model, Plan& plan) {
  for (PlannedStep& step : plan.steps) {
    if (step.late) continue;
    const Node& node = model.graph().nodes[step.node];
    Signature signature{.threads = plan.threads};
    for (const ValueId id : node.inputs) signature.inputs.push_back(plan.types[id]);
    for (const ValueId id : node.outputs) signature.outputs.push_back(plan.types[id]);
    static_cast<Step&>(step) = model.prepare(step.node, signature);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      plan.types[node.outputs[i]] = signature.outputs[i];
    }
  }
}

/// A slot for each value, then one for each step's scratch.
std::vector<Slot> lifetimes(const Graph& graph, const Plan& plan) {
  std::vector<Slot> slots(graph.values.size());
  for (const ValueId id : graph.inputs) slots[id] = {plan.types[id].bytes(), -1, -1};
  int time = 0;
  for (const PlannedStep& step : plan.steps) {
    const Node& node = graph.nodes[step.node];
    const ValueIds reads = node.reads();
    for (size_t i = 0; i < reads.size(); ++i) {
      if (i >= node.inputs.size() || !reads_type_only(node.op, i)) slots[reads[i]].last = time;
    }
    for (const ValueId id : node.outputs) {
      slots[id] = {step.late ? 0 : plan.types[id].bytes(), time, time};
    }
    slots.push_back({step.scratch_bytes, time, time});
    ++time;
  }
  for (const ValueId id : plan.outputs) slots[id].last = time;
  return slots;
}

/// Gives each whole the lifetimes of its parts, which then need no slots.
void merge_parts(const std::vector<Home>& homes, std::vector<Slot>& slots) {
  for (ValueId id = 0; id < homes.size(); ++id) {
    if (homes[id].whole == id) continue;
    const Slot part = std::exchange(slots[id], {});
    Slot& whole = slots[homes[id].whole];
    whole.first = std::min(whole.first, part.first);
    whole.last = std::max(whole.last, part.last);
  }
}

/// Follows a value's home to one that has a slot.
Home outermost(const std::vector<Home>& homes, ValueId id) {
  Home home{id};
  while (homes[home.whole].whole != home.whole)
    home = {homes[home.whole].whole, home.offset + homes[home.whole].offset};
  return home;
}

/// Moves each output that is an input, or can overwrite one, into that input's slot.
void share_slots(const Graph& graph, const Plan& plan, std::vector<Home>& homes,
                 std::vector<Slot>& slots) {
  for (int time = 0; time < std::ssize(plan.steps); ++time) {
    const PlannedStep& step = plan.steps[time];
    const Node& node = graph.nodes[step.node];
    const size_t index = step.only_renames ? 0 : step.may_overwrite.value_or(node.inputs.size());
    if (index >= node.inputs.size()) continue;
    const ValueId input = node.inputs[index];
    const ValueId output = node.outputs[0];
    if (homes[output].whole != output || !plan.part_strides[input].empty()) continue;
    const Home home = outermost(homes, input);
    Slot& slot = slots[home.whole];
    const auto shares = [&](ValueId id) { return outermost(homes, id).whole == home.whole; };
    const bool free = slot.last == time && plan.types[input] == plan.types[output] &&
                      std::ranges::count_if(node.inputs, shares) == 1;
    if (slot.bytes == 0 || !(free || step.only_renames)) continue;
    slot.last = std::max(slot.last, std::exchange(slots[output], {}).last);
    homes[output] = home;
  }
}

}  // namespace

void Plan::set_up() const {
  // A step that fails here fails again in the run, which reports it under its node's name.
  std::call_once(*setting_up, [this] {
    error_of([this] {
      for (const PlannedStep& step : steps) {
        if (step.set_up) step.set_up();
      }
    });
  });
}

Plan make_plan(const CompiledModel& model, const std::vector<Shape>& input_shapes, int threads,
               size_t outputs) {
  const Graph& graph = model.graph();
  require(input_shapes.size() == graph.inputs.size(), "the graph takes ", graph.inputs.size(),
          " inputs, not ", input_shapes.size());
  std::vector<Known> inputs;
  for (const ValueId id : graph.inputs) {
    inputs.push_back({TensorType{graph.values[id].type.dtype, input_shapes[inputs.size()]}});
  }
  const std::vector<Known> values = infer_values(graph, std::move(inputs), compute_on_host);
  Plan plan = lay_out(model, values, outputs);
  static std::atomic<uint64_t> plans_made = 0;
  plan.id = ++plans_made;
  plan.threads = threads;
  for (const ValueId id : graph.inputs) {
    plan.types[id] = model.backend().input_type(plan.types[id]);
  }
  prepare_steps(model, plan);
  plan.is_routine = std::ranges::none_of(
      plan.steps, [](const PlannedStep& step) { return step.late || step.waits; });

  std::vector<Home> homes;
  homes.reserve(values.size());
  for (ValueId id = 0; id < values.size(); ++id) homes.push_back({id});
  if (model.backend().shares_parts()) homes = place_parts(graph, values, plan);
  std::vector<Slot> slots = lifetimes(graph, plan);
  merge_parts(homes, slots);
  share_slots(graph, plan, homes, slots);
  plan.arena_bytes = place_slots(slots);
  for (ValueId id = 0; id < homes.size(); ++id) {
    const Home home = outermost(homes, id);
    plan.offsets.push_back(slots[home.whole].offset + home.offset);
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    plan.steps[i].scratch_offset = slots[homes.size() + i].offset;
  }
  return plan;
}

Plan make_late_plan(const CompiledModel& model) {
  const Graph& graph = model.graph();
  const std::vector<int> producers = graph.producers();
  std::vector<Known> values(graph.values.size());
  for (ValueId id = 0; id < values.size(); ++id) {
    if (producers[id] < 0) values[id].type = graph.values[id].type;
  }
  for (const ValueId id : graph.inputs) values[id] = {};
  return lay_out(model, values, kAllOutputs);
}

}  // namespace boxcar
