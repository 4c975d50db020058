#include "engine/graph/ops/deformable_attention.h"

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"

namespace boxcar {

Types DeformableAttention::infer(Inputs inputs) const {
  // Kernels count cells in float32 along an axis, and in int32 over all levels.
  constexpr int64_t kMostSide = 1 << 22;
  require(inputs.size() == 4, "it takes 4 inputs, not ", inputs.size());
  require(!points.empty() && std::ranges::min(points) > 0, "each level needs a point or more");
  const int64_t count = std::accumulate(points.begin(), points.end(), int64_t{0});
  expect("values", inputs[kValues].type, {kAny, kAny, kAny});
  const Shape& values = inputs[kValues].shape();
  expect("levels", inputs[kLevels].type, {std::ssize(points), 2}, DType::kI64);
  expect("places", inputs[kPlaces].type, {values[0], kAny, kAny, count, 2});
  const int64_t queries = inputs[kPlaces].dim(1);
  const int64_t heads = inputs[kPlaces].dim(2);
  expect("weights", inputs[kWeights].type, {values[0], queries, heads, count});
  require(heads > 0 && values[2] % heads == 0, values[2], " channels do not make ", heads,
          " heads");

  const Shape sides = integers_of(inputs[kLevels]);
  int64_t cells = 0;
  for (size_t i = 0; i < sides.size(); i += 2) {
    const auto [least, most] = std::minmax(sides[i], sides[i + 1]);
    require(least > 0 && most <= kMostSide, "a level cannot be ", sides[i], " by ", sides[i + 1]);
    cells = add_extents(cells, least * most);
  }
  require(cells == values[1], "the levels have ", cells, " cells, and the values ", values[1]);
  require(cells <= INT32_MAX, "the levels have too many cells: ", cells);
  return {f32({values[0], queries, values[2]})};
}

}  // namespace boxcar
