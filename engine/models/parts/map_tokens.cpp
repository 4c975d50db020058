#include "engine/models/parts/map_tokens.h"

#include <cmath>
#include <numbers>

#include "engine/models/parts/cell_table.h"

namespace boxcar {

ValueId map_to_tokens(Layers& nn, const std::string& name, ValueId map) {
  const Shape shape = nn.graph.shape(map);
  GraphTail tail(nn.graph.graph(), name);
  const ValueId tokens = flatten_maps(tail, {map}, shape[1]);
  nn.graph.state_type(tokens, {shape[0], shape[2] * shape[3], shape[1]});
  return tokens;
}

ValueId tokens_to_map(Layers& nn, const std::string& name, ValueId tokens, ValueId like) {
  const Shape map = nn.graph.shape(like);
  require(element_count(map) == element_count(nn.graph.shape(tokens)), quote(name),
          " changes its number of channels");
  GraphTail tail(nn.graph.graph(), name);
  const ValueId shape =
      tail.node(Gather{}, {tail.node(ShapeOf{}, {like}), tail.list({0, 2, 3, 1})});
  const ValueId cells = tail.node(Reshape{}, {tokens, shape});
  nn.graph.state_type(cells, {map[0], map[2], map[3], map[1]});
  return nn.graph.node(name, Transpose{{0, 3, 1, 2}}, {cells});
}

ValueId sine_positions(Layers& nn, const std::string& name, ValueId map,
                       const SinePositions& options) {
  const Shape shape = nn.graph.shape(map);
  const int64_t channels = shape[1];
  require(channels % 4 == 0, "positions need a multiple of 4 channels, not ", channels);
  const int64_t rates = channels / 4;
  GraphTail tail(nn.graph.graph(), name);
  // [extent, 1, C], with zeros in the other half. So few sines are taken once, for the plan.
  const auto along = [&](int64_t axis, int64_t first) {
    std::vector<float> steps(channels);
    std::vector<float> phases(channels);
    for (int64_t c = 0; c < 2 * rates; ++c) {
      const double share = static_cast<double>(c % rates) / static_cast<double>(rates);
      steps[first + c] = static_cast<float>(std::pow(options.temperature, -share));
      phases[first + c] = c < rates ? 0 : std::numbers::pi_v<float> / 2;
    }
    const ValueId angles =
        tail.node(Mul{}, {places_along(tail, map, axis), tail.floats({channels}, steps)});
    return tail.node(Unary{Unary::Kind::kSin},
                     {tail.node(Add{}, {angles, tail.floats({channels}, phases)})});
  };
  const auto as_line = [&](ValueId table) {
    return tail.node(Reshape{}, {table, tail.list({1, -1, channels})});
  };
  const ValueId rows = along(options.sides_exchanged ? 3 : 2, 0);
  const ValueId columns = as_line(along(options.sides_exchanged ? 2 : 3, 2 * rates));
  const ValueId positions = as_line(tail.node(Add{}, {rows, columns}));
  nn.graph.state_type(positions, {1, shape[2] * shape[3], channels});
  return positions;
}

}  // namespace boxcar
