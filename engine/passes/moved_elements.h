#pragma once

#include <optional>
#include <vector>

#include "engine/graph/inference.h"

namespace boxcar {

/// Where the elements of one value, in their row-major order, lie in another that is plain.
struct Selection {
  struct Digit {
    int64_t extent;
    int64_t stride;
    bool operator==(const Digit&) const = default;
  };
  using Digits = std::vector<Digit>;

  /// Digits count as nested loops do, outermost first. It keeps the fewest that say the same, so
  /// that equal selections compare equal.
  explicit Selection(const Digits& given, int64_t offset = 0);
  bool operator==(const Selection&) const = default;

  Digits digits;
  int64_t offset;
};

/// Sees through nodes that reshape, transpose or cut a value, so that a pass can match what they do
/// together, however an exporter spelt it. All is at the graph's example inputs.
class MovedElements {
 public:
  /// `known` has each of the graph's values.
  MovedElements(const Graph& graph, std::vector<Known> known);

  const Node* producer(ValueId id) const {
    return producers_[id] < 0 ? nullptr : &graph_.nodes[producers_[id]];
  }
  /// Empty if it is not known.
  Shape shape(ValueId id) const { return known_[id].type.value_or(TensorType()).shape; }
  /// Only those that follow from constants and shapes have data.
  std::vector<TensorView> inputs_of(const Node& node) const;

  /// `id`, the value that it was moved from, and so on, up to one that was computed.
  ValueIds sources(ValueId id) const;

  /// Nothing if `source` is not among the sources of `id`, or if no Selection describes the moves.
  std::optional<Selection> selection(ValueId id, ValueId source) const;

 private:
  std::optional<Selection> after(const Selection& before, ValueId output) const;

  const Graph& graph_;
  std::vector<Known> known_;
  std::vector<int> producers_;
};

}  // namespace boxcar
