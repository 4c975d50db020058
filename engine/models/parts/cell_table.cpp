#include "engine/models/parts/cell_table.h"

namespace boxcar {
namespace {

ValueId joined(GraphTail& tail, const ValueIds& tables, int64_t axis) {
  return tables.size() == 1 ? tables[0] : tail.node(Concat{axis}, tables);
}

}  // namespace

ValueId places_along(GraphTail& tail, ValueId map, int64_t axis) {
  const ValueId extent = tail.node(Cast{}, {tail.node(ShapeOf{axis, axis + 1}, {map})});
  const ValueId count = tail.node(Reshape{}, {extent, tail.list({})});
  const ValueId places = tail.node(Range{}, {tail.scalar(0), count, tail.scalar(1)});
  return tail.node(Reshape{}, {places, tail.list({-1, 1, 1})});
}

ValueId cell_table(GraphTail& tail, const std::vector<CellRows>& maps) {
  ValueIds tables;
  tables.reserve(maps.size());
  for (const CellRows& rows : maps) {
    const int64_t columns = std::ssize(rows.per_column);
    const auto growth = [&](int64_t axis, const std::vector<float>& step) {
      return tail.node(Mul{}, {places_along(tail, rows.map, axis), tail.floats({columns}, step)});
    };
    const ValueId first = tail.floats({std::ssize(rows.first) / columns, columns}, rows.first);
    const ValueId top = tail.node(Add{}, {growth(3, rows.per_column), first});
    const ValueId line = tail.node(Reshape{}, {top, tail.list({1, -1, columns})});
    const ValueId all = tail.node(Add{}, {line, growth(2, rows.per_row)});
    tables.push_back(tail.node(Reshape{}, {all, tail.list({-1, columns})}));
  }
  return joined(tail, tables, 0);
}

ValueId flatten_maps(GraphTail& tail, const ValueIds& maps, int64_t columns) {
  ValueIds tables;
  tables.reserve(maps.size());
  for (const ValueId map : maps) {
    const ValueId cells = tail.node(Transpose{{0, 2, 3, 1}}, {map});
    tables.push_back(tail.node(Reshape{}, {cells, tail.list({0, -1, columns})}));
  }
  return joined(tail, tables, 1);
}

}  // namespace boxcar
