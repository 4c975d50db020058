#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// An index into Graph::values.
using ValueId = size_t;
using ValueIds = std::vector<ValueId>;

struct Value {
  std::string name;
  /// At the graph's example inputs. Batch, height and width differ from run to run.
  TensorType type;
  /// Defined for a constant, until a backend has packed it and lets it go.
  Tensor constant;
};

struct Node {
  std::string name;
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  /// An i32 [1]: only so many rows along the first axis matter, and a kernel may skip the rest.
  std::optional<ValueId> live_rows;

  /// Its inputs and its live_rows.
  ValueIds reads() const;
};

/// Nodes stand in running order, and each value is written once.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  ValueIds inputs;
  ValueIds outputs;

  ValueId add_constant(std::string name, Tensor tensor);
  bool is_constant(ValueId id) const { return values[id].constant.defined(); }

  /// For each value, how often a node or the graph's outputs read it.
  std::vector<int> use_counts() const;
  /// For each value, the index of the node that writes it, or -1.
  std::vector<int> producers() const;
};

/// The types of a node's outputs, given those of every value. An error names the node.
Types infer_outputs(const Node& node, const Types& value_types);

/// The type of every value, for these input shapes.
Types infer_types(const Graph& graph, const std::vector<Shape>& input_shapes);

}  // namespace boxcar
