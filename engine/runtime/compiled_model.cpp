#include "engine/runtime/compiled_model.h"

#include <algorithm>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error.h"
#include "engine/graph/printer.h"
#include "engine/passes/passes.h"

namespace boxcar {

CompiledModel::CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, int threads)
    : graph_(std::move(graph)), backend_(std::move(backend)) {
  // A device would fold constants in its own precision.
  const auto folder = backend_->on_host() ? backend_ : make_reference_backend();
  const PassTarget target = {[&](const Op& op, const std::vector<Tensor>& inputs) {
                               return evaluate(*folder, op, inputs, threads);
                             },
                             [&](Activation activation) { return backend_->fuses(activation); },
                             compute_on_host,
                             backend_->factors(),
                             [&](const Conv& op) { return backend_->adds_after_activation(op); },
                             backend_->skips_cells()};
  optimize(graph_, target);
  kernels_ = backend_->compile(graph_, threads);

  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    for (const std::shared_ptr<const Graph>& inner : subgraphs(graph_.nodes[index].op)) {
      auto model = std::make_unique<const CompiledModel>(*inner, backend_, threads);
      Plan plan = make_late_plan(*model);
      subgraphs_[index].push_back({std::move(model), std::move(plan)});
    }
  }
  for (Value& value : graph_.values) {
    constants_.push_back(value.constant.defined() ? backend_->place(value.constant) : Buffer());
    // Plans work out shapes from the small ones.
    if (value.constant.buffer().size() > kMostKnownBytes) value.constant = {};
  }
}

std::shared_ptr<const Plan> CompiledModel::plan(const std::vector<Shape>& input_shapes, int threads,
                                                size_t outputs) const {
  return plans_.get({input_shapes, threads, std::min(outputs, graph_.outputs.size())}, [&] {
    return std::make_shared<const Plan>(make_plan(*this, input_shapes, threads, outputs));
  });
}

Step CompiledModel::prepare(size_t node, Signature& signature) const {
  backend_->choose_storage(graph_, graph_.nodes[node], signature);
  if (std::ranges::none_of(signature.outputs, &TensorType::elements)) {
    return {"empty", [](const Operands&) {}};
  }
  return with_context(graph_.nodes[node].name, [&] { return kernels_[node](signature); });
}

void CompiledModel::note_heap_bytes(size_t bytes) const {
  size_t most = heap_bytes_;
  while (bytes > most && !heap_bytes_.compare_exchange_weak(most, bytes)) {
  }
}

OperatorInfo CompiledModel::describe_step(const Plan& plan, size_t index) const {
  const PlannedStep& step = plan.steps[index];
  const Node& node = graph_.nodes[step.node];
  if (step.late) return {node.name, describe(node), "chosen in the run", "?"};
  return describe_run(node, step.kernel, plan.types[node.outputs[0]]);
}

OperatorInfo describe_run(const Node& node, std::string kernel, TensorType output) {
  output.layout = Layout::kPlain;
  return {node.name, describe(node), std::move(kernel), to_string(output)};
}

}  // namespace boxcar
