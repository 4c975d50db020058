#pragma once

#include <vector>

#include "engine/backends/reference/reference_backend.h"

namespace boxcar {

/// A graph's outputs, node by node on the reference backend: no passes, no plan, no arena.
inline std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs) {
  const auto backend = make_reference_backend();
  std::vector<Tensor> values;
  values.reserve(graph.values.size());
  for (const Value& value : graph.values) values.push_back(value.constant);
  const auto gather = [&](const ValueIds& ids) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) tensors.push_back(values[id]);
    return tensors;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) {
    const std::vector<Tensor> results = evaluate(*backend, node.op, gather(node.inputs));
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  return gather(graph.outputs);
}

}  // namespace boxcar
