#pragma once

#include "engine/graph/builder.h"
#include "tests/support/tensors.h"

namespace boxcar {

/// A builder with seeded layers, whose input is `x`.
struct SeededGraph : GraphBuilder {
  ValueId values(const Shape& shape, float least = -1, float most = 1) {
    return constant("values", random.uniform(shape, least, most));
  }
  ValueId conv(ValueId from, int64_t channels, int kernel = 3, int stride = 1) {
    const ValueId weight =
        constant("weight", random.weight({channels, shape(from)[1], kernel, kernel}));
    return node("conv", Conv{{stride, kernel / 2}}, {from, weight, values({channels})});
  }
  ValueId norm(ValueId from, float least_variance = 0.5F) {
    const Shape c = {shape(from)[1]};
    return node("norm", BatchNorm{},
                {from, values(c), values(c), values(c), values(c, least_variance, 2)});
  }
  ValueId relu(ValueId from) { return node("relu", Activate{Activation::kRelu}, {from}); }
  ValueId silu(ValueId from) { return node("silu", Activate{Activation::kSilu}, {from}); }
  ValueId list(const Shape& numbers) { return constant("list", Tensor::list(numbers)); }
  ValueId channels(ValueId from, int64_t first, int64_t end) {
    return node("slice", Slice{}, {from, list({first}), list({end}), list({1}), list({})});
  }
  ValueId doubled(ValueId from) {
    const Interpolate op{.coordinates = Interpolate::Coordinates::kAsymmetric,
                         .rounding = Interpolate::Rounding::kFloor};
    return node("resize", op, {from, constant("scales", floats({4}, {1, 1, 2, 2})), list({})});
  }
  /// A YOLO's block: half of a layer's channels go through two more, and all are joined.
  ValueId partial_stage(ValueId from, int64_t half, int64_t narrow) {
    const ValueId both = silu(conv(from, 2 * half, 1));
    const ValueId second = channels(both, half, 2 * half);
    const ValueId deep = sum(silu(conv(silu(conv(second, narrow)), half)), second);
    return silu(conv(node("join", Concat{1}, {both, deep}), 2 * half, 1));
  }
  ValueId sum(ValueId a, ValueId b) { return node("sum", Add{.same_shape = true}, {a, b}); }

  Random random;
  ValueId x = input("x", f32({2, 16, 7, 9}));
};

}  // namespace boxcar
