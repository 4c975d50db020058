#include "engine/graph/builder.h"

#include <algorithm>
#include <utility>

#include "engine/base/text.h"

namespace boxcar {

ValueId GraphBuilder::add(Value value) {
  graph_.values.push_back(std::move(value));
  return graph_.values.size() - 1;
}

ValueId GraphBuilder::input(std::string name, TensorType example) {
  return graph_.inputs.emplace_back(add({std::move(name), std::move(example)}));
}

ValueId GraphBuilder::constant(std::string name, Tensor tensor) {
  return graph_.add_constant(std::move(name), std::move(tensor));
}

ValueIds GraphBuilder::nodes(std::string name, Op op, ValueIds inputs) {
  Node node{std::move(name), std::move(op), std::move(inputs), {}, live_rows_};
  for (TensorType& type : infer_outputs(node, graph_.inputs_of(node))) {
    node.outputs.push_back(add({cat(node.name, ':', node.outputs.size()), std::move(type)}));
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId GraphBuilder::node(std::string name, Op op, ValueIds inputs) {
  return nodes(std::move(name), std::move(op), std::move(inputs))[0];
}

ValueIds GraphBuilder::splice(Graph other, const ValueIds& inputs) {
  ValueIds ids;
  for (ValueId id = 0; id < other.values.size(); ++id) {
    const auto input = std::ranges::find(other.inputs, id);
    ids.push_back(input != other.inputs.end() ? inputs.at(input - other.inputs.begin())
                                              : add(std::move(other.values[id])));
  }
  const auto renumber = [&](ValueIds& list) {
    for (ValueId& id : list) id = ids[id];
  };
  for (Node& node : other.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
    graph_.nodes.push_back(std::move(node));
  }
  renumber(other.outputs);
  return other.outputs;
}

Graph GraphBuilder::finish(ValueIds outputs) && {
  graph_.outputs = std::move(outputs);
  return std::move(graph_);
}

}  // namespace boxcar
