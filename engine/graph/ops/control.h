#pragma once

#include <memory>

#include "engine/graph/ops/shape_rule.h"

// Operators that own graphs. The executor runs them itself, so they have no kernels. A subgraph
// gets all that it reads of the graph around it as inputs.

namespace boxcar {

/// A bool, the first branch's inputs, the second's -> the outputs of the first if it is true, and
/// else those of the second.
struct If {
  std::vector<std::shared_ptr<const Graph>> graphs;

  Traits traits() const {
    return Traits("If", {Reads::kNumbers}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::running(graphs));
  }
  Types infer(const Types& inputs) const;
};

/// The most rounds i64, whether to start, `carried` values, others -> the carried values after the
/// last round, then each of the body's further outputs stacked over the rounds.
///
/// The body takes the round's number in place of the most, and gives whether to go on before its
/// carried values.
struct Loop {
  std::vector<std::shared_ptr<const Graph>> graphs;  ///< The body.
  size_t carried = 0;
  bool has_condition = true;
  Types empty_stacks;  ///< The stacked outputs, should there be no round.

  Traits traits() const {
    return Traits("Loop", {Reads::kNumbers}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::running(graphs));
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
