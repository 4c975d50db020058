#pragma once

#include <memory>

#include "engine/graph/inference.h"

namespace boxcar {

/// Whether the value comes from a softmax or a sigmoid.
bool is_probability(const Graph& graph, ValueId id);

/// The values that a graph's output of scores is picked from, found by following it back through
/// the operators that only move elements, through a sigmoid, and into subgraphs. A threshold that
/// was exported with the model is there.
class ScorePath {
 public:
  enum class Holds { kOther, kScores, kLogits };

  ScorePath(Graph& graph, ValueId output, Holds holds);

  /// How many classes the layer that it starts from has, if that can be told.
  std::optional<int64_t> classes(const std::vector<Known>& example) const;

  struct Threshold {
    float value = 0;
    /// Whether it is now the graph's last input, an f32 scalar.
    bool is_input = false;
  };
  /// Finds the threshold on the scores, and makes it an input if it is one number. Nothing else may
  /// be called afterwards.
  std::optional<Threshold> free_threshold();

 private:
  /// A copy of a subgraph, and the path through it.
  struct Inner {
    size_t node = 0;
    size_t branch = 0;
    size_t first_input = 0;  ///< Among the node's.
    std::shared_ptr<Graph> graph;
    std::unique_ptr<ScorePath> path;
  };
  /// A node's input that the scores are compared with.
  struct Limit {
    ValueId* use = nullptr;
    Holds holds = Holds::kOther;
  };

  explicit ScorePath(Graph& graph);
  void mark(ValueId id, Holds holds);
  void follow_back();
  void follow_into(size_t index);
  void follow_forward();

  Limit limit_of(Node& node) const;
  /// Appends each threshold, as a score, and returns whether each limit is one number.
  bool find_limits(std::vector<float>& values);
  /// Returns whether the graph had any, and so has gained an input.
  bool replace_limits();
  Tensor constant_behind(ValueId id) const;

  Graph& graph_;
  std::vector<int> producers_;
  std::vector<Holds> holds_;
  std::vector<Inner> inner_;  ///< The last first.
  std::vector<Limit> limits_;
};

}  // namespace boxcar
