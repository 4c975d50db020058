#pragma once

#include <optional>
#include <string>

#include "engine/graph/graph.h"

namespace boxcar {

/// Makes a graph node by node. Each shape rule runs at once on the example inputs, so a wrong
/// weight fails at the layer that takes it.
class GraphBuilder {
 public:
  ValueId input(std::string name, TensorType example);
  ValueId constant(std::string name, Tensor tensor);

  /// Adds a node and returns its outputs, or its only one.
  ValueIds nodes(std::string name, Op op, ValueIds inputs);
  ValueId node(std::string name, Op op, ValueIds inputs);

  /// Adds all of `other`, with these values as its inputs, and returns its outputs. Those need
  /// types.
  ValueIds splice(Graph other, const ValueIds& inputs);

  /// Gives the nodes that follow this Node::live_rows.
  void set_live_rows(std::optional<ValueId> count) { live_rows_ = count; }

  /// At the example inputs.
  Shape shape(ValueId id) const { return graph_.values[id].type.shape; }

  /// For a value from a node whose shape rule cannot run yet, so that others can follow it.
  void state_type(ValueId id, Shape shape) {
    graph_.values[id].type = f32(std::move(shape));
    graph_.values[id].typed = true;
  }

  /// For nodes whose types are left to the passes.
  Graph& graph() { return graph_; }

  Graph finish(ValueIds outputs) &&;

 private:
  ValueId add(Value value);

  Graph graph_;
  std::optional<ValueId> live_rows_;
};

}  // namespace boxcar
