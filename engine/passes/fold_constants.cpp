#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// What folding may add to a model's constants. A larger result is computed in each run.
constexpr size_t kMostGrowth = size_t{256} << 20U;

}  // namespace

void fold_constants(Graph& graph, const PassTarget& target) {
  std::vector<int> uses = graph.use_counts();
  size_t room = kMostGrowth;
  for (Node& node : graph.nodes) {
    const auto is_constant = [&](ValueId id) { return graph.is_constant(id); };
    if (!subgraphs(node.op).empty() || !std::ranges::all_of(node.inputs, is_constant)) continue;
    size_t bytes = 0;
    for (const TensorType& type : infer_outputs(node, graph.inputs_of(node))) bytes += type.bytes();
    if (bytes > room) continue;
    room -= bytes;

    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].constant);
    const std::vector<Tensor> results =
        with_context(node.name, [&] { return target.evaluate(node.op, inputs); });
    for (size_t i = 0; i < results.size(); ++i) {
      Value& value = graph.values[node.outputs[i]];
      value = {std::move(value.name), results[i].type, results[i]};
    }
    node.outputs.clear();
    for (const ValueId id : node.inputs) {
      if (--uses[id] == 0) room += std::exchange(graph.values[id].constant, {}).type.bytes();
    }
  }
}

}  // namespace boxcar
