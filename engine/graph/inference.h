#pragma once

#include <functional>
#include <optional>

#include "engine/graph/graph.h"

namespace boxcar {

/// What the types of a graph's inputs tell of one of its values.
struct Known {
  /// Nothing where the shape depends on data.
  std::optional<TensorType> type;
  /// Defined for constants and for what little follows from them and from shapes.
  Tensor contents;
};

/// Arithmetic on shapes is far below this. More would make a model's plans heavy.
inline constexpr size_t kMostKnownBytes = 32 << 10;

/// Fills the outputs, which are plain and on the host.
using Compute =
    std::function<void(const Op&, std::vector<TensorView> inputs, std::vector<TensorView> outputs)>;

/// One for each value. An error names the node.
std::vector<Known> infer_values(const Graph& graph, std::vector<Known> inputs,
                                const Compute& compute);

}  // namespace boxcar
