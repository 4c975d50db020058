#pragma once

#include "engine/graph/graph.h"

namespace boxcar {

/// Fails unless each value is written once and before it is read, and every shape rule gives the
/// recorded types.
void verify(const Graph& graph);

}  // namespace boxcar
