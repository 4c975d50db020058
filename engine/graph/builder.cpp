#include "engine/graph/builder.h"

#include <utility>

#include "engine/base/text.h"

namespace boxcar {

ValueId GraphBuilder::add(Value value) {
  types_.push_back(value.type);
  graph_.values.push_back(std::move(value));
  return graph_.values.size() - 1;
}

ValueId GraphBuilder::input(std::string name, TensorType example) {
  return graph_.inputs.emplace_back(add({std::move(name), std::move(example)}));
}

ValueId GraphBuilder::constant(std::string name, Tensor tensor) {
  types_.push_back(tensor.type);
  return graph_.add_constant(std::move(name), std::move(tensor));
}

ValueIds GraphBuilder::nodes(std::string name, Op op, ValueIds inputs) {
  Node node{std::move(name), std::move(op), std::move(inputs), {}, live_rows_};
  for (TensorType& type : infer_outputs(node, types_)) {
    node.outputs.push_back(add({cat(node.name, ':', node.outputs.size()), std::move(type)}));
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId GraphBuilder::node(std::string name, Op op, ValueIds inputs) {
  return nodes(std::move(name), std::move(op), std::move(inputs))[0];
}

Graph GraphBuilder::finish(ValueIds outputs) && {
  graph_.outputs = std::move(outputs);
  return std::move(graph_);
}

}  // namespace boxcar
