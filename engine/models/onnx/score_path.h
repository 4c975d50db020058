#pragma once

#include "engine/graph/inference.h"

namespace boxcar {

/// The values that a graph's output of scores is picked from, found by following it back through
/// the operators that only move elements. A threshold that was exported with the model is there.
class ScorePath {
 public:
  ScorePath(Graph& graph, ValueId scores);

  /// How many classes the layer that it starts from has, if that can be told.
  std::optional<int64_t> classes(const std::vector<Known>& example) const;

  /// What a value is, before any changes of dtype or shape.
  ValueId source_of(ValueId id) const;
  /// Whether the value comes from a softmax or a sigmoid.
  bool is_probability(ValueId id) const;

  struct Threshold {
    float value = 0;
    /// Whether it is now the graph's last input, an f32 scalar.
    bool is_input = false;
  };
  /// Finds the threshold on the scores, and makes it an input if it is one number.
  std::optional<Threshold> free_threshold();

 private:
  /// The input that a node compares the scores with, or null.
  ValueId* limit_of(Node& node) const;
  Tensor constant_behind(ValueId id) const { return graph_.values[source_of(id)].constant; }

  Graph& graph_;
  std::vector<int> producers_;
  std::vector<bool> on_path_;
};

}  // namespace boxcar
