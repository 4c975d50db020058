#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

struct Quantization;

/// An index into Graph::values.
using ValueId = size_t;
using ValueIds = std::vector<ValueId>;

struct Value {
  std::string name;
  /// At the graph's example inputs. Batch, height and width differ from run to run.
  TensorType type;
  /// Defined for a constant, until a backend has packed it and lets it go.
  Tensor constant;
  /// False where `type` says nothing: the shape depends on data, or is yet to be inferred.
  bool typed = true;
  /// Set by the passes for a backend that multiplies int8: whatever writes the value rounds it to
  /// this grid, and it is stored as codes.
  SharedGrid grid;
};

/// Only some cells of a node's map matter, and a kernel may leave the rest as they were.
struct LiveCells {
  ValueId marks = 0;     ///< A bool [N, 1, H, W].
  int reach = 0;         ///< The cells within so many rows and columns of a marked one matter too.
  bool are_last = true;  ///< Other nodes read the whole map, so what is skipped has to be zeros.
};

struct Node {
  std::string name;
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  /// An i32 [1]: only so many rows along the first axis matter, and a kernel may skip the rest.
  std::optional<ValueId> live_rows;
  std::optional<LiveCells> live_cells;

  /// Its inputs, and what says which rows and cells are live.
  ValueIds reads() const;
};

/// Nodes stand in running order, and each value is written once.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  ValueIds inputs;
  ValueIds outputs;
  std::shared_ptr<const Quantization> quantization;  ///< May be null.

  ValueId add_constant(std::string name, Tensor tensor);
  bool is_constant(ValueId id) const { return values[id].constant.defined(); }

  /// A node's inputs as they are recorded; only constants have data.
  std::vector<TensorView> inputs_of(const Node& node) const;

  /// For each value, how often a node or the graph's outputs read it.
  std::vector<int> use_counts() const;
  /// For each value, the index of the node that writes it, or -1.
  std::vector<int> producers() const;
};

/// The types of a node's outputs. An error names the node.
Types infer_outputs(const Node& node, Inputs inputs);

/// The part of an If's inputs that goes to one of its two branches.
std::span<const ValueId> branch_inputs(const Node& node, size_t branch);

}  // namespace boxcar
