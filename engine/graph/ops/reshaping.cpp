#include "engine/graph/ops/reshaping.h"

#include <algorithm>

#include "engine/base/error.h"

namespace boxcar {

Shape ShapeOf::extents(const Shape& shape) const {
  const auto place = [rank = std::ssize(shape)](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return {shape.begin() + place(start), shape.begin() + std::max(place(start), place(end))};
}

Types ShapeOf::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  return {{DType::kI64, {std::ssize(extents(inputs[0].shape))}}};
}

Types Reshape::infer(Inputs inputs) const {
  const TensorType& x = inputs[0].type;
  Shape shape = integers_of(inputs[1]);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !allow_zero && axis < x.shape.size()) shape[axis] = x.shape[axis];
  }
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    // Of an empty tensor, ONNX Runtime divides the other extents, and exports rely on that.
    const auto without_zeros = [](Shape extents) {
      std::erase(extents, 0);
      return element_count(extents);
    };
    const int64_t others = element_count(shape);
    *rest = others > 0 ? x.elements() / others : without_zeros(x.shape) / without_zeros(shape);
  }
  if (element_count(shape) != x.elements()) {
    fail(Code::kInvalidArgument, "cannot reshape ", to_string(x.shape), " to ",
         to_string(integers_of(inputs[1])));
  }
  return {{x.dtype, shape}};
}

Types Flatten::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  const Shape& x = inputs[0].shape;
  const size_t first = axis == std::ssize(x) ? x.size() : axis_in(axis, x.size());
  return {{inputs[0].dtype, {extent_of(x, 0, first), extent_of(x, first, x.size())}}};
}

Types Squeeze::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  const std::vector<size_t> axes = axes_in(integers_of(inputs[1]), shape.size());
  for (const size_t axis : axes) {
    require(shape[axis] == 1, "cannot squeeze axis ", axis, ", whose extent is ", shape[axis]);
    shape[axis] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return {{inputs[0].type.dtype, shape}};
}

Types Unsqueeze::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  const Shape given = integers_of(inputs[1]);
  require(given.size() <= kMostAxes, "it adds ", given.size(), " axes");
  std::vector<size_t> axes = axes_in(given, shape.size() + given.size());
  std::ranges::sort(axes);
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<long>(axis), 1);
  return {{inputs[0].type.dtype, shape}};
}

}  // namespace boxcar
