#pragma once

#include <string>

#include "engine/graph/graph.h"

namespace boxcar {

/// A node's operator with what was fused into it, such as "Conv+Add+Relu".
std::string describe(const Node& node);

/// One line for each node: "name = Op(inputs) -> types".
std::string to_string(const Graph& graph);

}  // namespace boxcar
