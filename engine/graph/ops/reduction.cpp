#include "engine/graph/ops/reduction.h"

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// x's shape, with `mark` along each axis that is reduced.
Shape marked(const Reduce& op, Inputs inputs, int64_t mark) {
  Shape shape = inputs[0].shape();
  const Shape given = integers_of(inputs[1]);
  const size_t count = given.empty() && op.no_axes_means_all ? shape.size() : given.size();
  for (const size_t axis : axes_or_first(given, count, shape.size())) shape[axis] = mark;
  return shape;
}

}  // namespace

Shape Reduce::kept_shape(Inputs inputs) const { return marked(*this, inputs, 1); }

Types Reduce::infer(Inputs inputs) const {
  Shape shape = marked(*this, inputs, keep_axes ? 1 : -1);
  std::erase(shape, -1);
  return {{inputs[0].type.dtype, shape}};
}

Types TopK::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  int64_t& extent = shape[axis_in(axis, shape.size())];
  const int64_t k = integer_of(inputs[1]);
  require(k >= 0 && k <= extent, "cannot take the best ", k, " of ", extent);
  extent = k;
  return {{inputs[0].type.dtype, shape}, {DType::kI64, shape}};
}

Types CumSum::infer(Inputs inputs) const {
  axis_in(integer_of(inputs[1]), inputs[0].shape().size());
  return {{inputs[0].type.dtype, inputs[0].shape()}};
}

}  // namespace boxcar
