#pragma once

#include <vector>

#include "engine/models/parts/graph_tail.h"

namespace boxcar {

/// 0, 1, 2 and so on along one of the map's axes, as [extent, 1, 1].
ValueId places_along(GraphTail& tail, ValueId map, int64_t axis);

/// A table with rows for each cell of a map, whose numbers grow evenly with the cell's place.
struct CellRows {
  ValueId map = 0;                ///< [N, C, h, w]. Only its shape is read.
  std::vector<float> per_column;  ///< What a step to the right adds to each of a row's K numbers.
  std::vector<float> per_row;     ///< Likewise for a step down.
  std::vector<float> first;       ///< The top left cell's rows, end to end: A times K numbers.
};

/// [sum of h * w * A, K], map by map and then row by row, at whatever size the maps have.
ValueId cell_table(GraphTail& tail, const std::vector<CellRows>& maps);

/// From [N, A * K, h, w] each to [N, sum of h * w * A, K], in the same order.
ValueId flatten_maps(GraphTail& tail, const ValueIds& maps, int64_t columns);

}  // namespace boxcar
