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
  ValueId sum(ValueId a, ValueId b) { return node("sum", Add{.same_shape = true}, {a, b}); }

  Random random;
  ValueId x = input("x", f32({2, 16, 7, 9}));
};

}  // namespace boxcar
