#pragma once

#include "engine/graph/graph.h"

namespace boxcar {

/// Whether the operators of an imported graph show that each row of its outputs, along the first
/// axis, comes from that row of its inputs alone, whatever the data. An operator that has no rule
/// here counts as mixing rows. `example` has the inputs' types, with any number of rows.
bool keeps_rows_separate(const Graph& graph, const Types& example);

}  // namespace boxcar
