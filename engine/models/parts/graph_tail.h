#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/base/text.h"
#include "engine/graph/graph.h"

namespace boxcar {

/// Adds nodes to the end of a graph. Their types are left to the passes, as an imported graph's
/// are.
class GraphTail {
 public:
  GraphTail(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}

  ValueId input(std::string name, TensorType example) {
    graph_.values.push_back({std::move(name), std::move(example)});
    return graph_.inputs.emplace_back(graph_.values.size() - 1);
  }
  ValueId list(const Shape& values) { return graph_.add_constant(name_, Tensor::list(values)); }
  ValueId floats(const Shape& shape, const std::vector<float>& values) {
    return graph_.add_constant(name_, Tensor::floats(shape, values));
  }
  ValueId scalar(float value) { return floats({}, {value}); }

  ValueIds nodes(Op op, ValueIds inputs, int results) {
    Node node{name_, std::move(op), std::move(inputs)};
    for (int i = 0; i < results; ++i) {
      node.outputs.push_back(graph_.values.size());
      graph_.values.push_back({.name = cat(name_, ':', graph_.values.size()), .typed = false});
    }
    return graph_.nodes.emplace_back(std::move(node)).outputs;
  }
  ValueId node(Op op, ValueIds inputs) { return nodes(std::move(op), std::move(inputs), 1)[0]; }

  ValueId cut(ValueId table, int64_t axis, int64_t first, int64_t count) {
    return node(Slice{}, {table, list({first}), list({first + count}), list({axis}), list({})});
  }

  Graph& graph() { return graph_; }

 private:
  Graph& graph_;
  std::string name_;
};

}  // namespace boxcar
