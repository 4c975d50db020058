#include "engine/graph/ops/indexing.h"

#include <algorithm>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// Off `axis`, each index of `shape` has to be one of x's too.
void expect_within(const Shape& shape, const Shape& x, int64_t axis) {
  bool within = shape.size() == x.size();
  for (size_t i = 0; within && i < x.size(); ++i) {
    within = i == axis_in(axis, x.size()) || shape[i] <= x[i];
  }
  if (!within || x.empty()) {
    fail(Code::kInvalidArgument, "indices of ", to_string(shape), " do not fit ", to_string(x));
  }
}

}  // namespace

Types Gather::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect_integers("indices", inputs[1]);
  Shape shape = inputs[0].shape;
  const auto place = shape.erase(shape.begin() + static_cast<long>(axis_in(axis, shape.size())));
  shape.insert(place, inputs[1].shape.begin(), inputs[1].shape.end());
  return {{inputs[0].dtype, shape}};
}

Types GatherElements::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect_integers("indices", inputs[1]);
  expect_within(inputs[1].shape, inputs[0].shape, axis);
  return {{inputs[0].dtype, inputs[1].shape}};
}

Types GatherNd::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect_integers("indices", inputs[1]);
  const Shape& x = inputs[0].shape;
  Shape shape = inputs[1].shape;
  if (batch_axes < 0 || batch_axes >= std::ssize(shape) ||
      shape.back() > std::ssize(x) - batch_axes ||
      !std::equal(x.begin(), x.begin() + batch_axes, shape.begin())) {
    fail(Code::kInvalidArgument, "indices of ", to_string(shape), " do not fit ", to_string(x));
  }
  const int64_t indexed = batch_axes + shape.back();
  shape.pop_back();
  shape.insert(shape.end(), x.begin() + indexed, x.end());
  return {{inputs[0].dtype, shape}};
}

Types ScatterElements::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect_integers("indices", inputs[1]);
  expect("updates", inputs[2], broadcast(inputs[1].shape, inputs[2].shape), inputs[0].dtype);
  expect_within(inputs[2].shape, inputs[0].shape, axis);
  return {{inputs[0].dtype, inputs[0].shape}};
}

Types ScatterNd::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect("updates", inputs[2], GatherNd{}.infer({inputs[0], inputs[1]})[0].shape, inputs[0].dtype);
  return {{inputs[0].dtype, inputs[0].shape}};
}

Types NonZero::infer(Inputs inputs) const {
  expect_dtype("input", inputs[0].type, DType::kBool);
  const auto flags = inputs[0].values<const uint8_t>();
  const int64_t count = std::ssize(flags) - std::ranges::count(flags, 0);
  return {{DType::kI64, {std::max(inputs[0].type.rank(), 1), count}}};
}

}  // namespace boxcar
