#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/base/anywhere.h"
#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

enum class Activation { kNone, kRelu, kHardSigmoid, kHardSwish, kSigmoid, kSilu, kGelu };

const char* to_string(Activation activation);

/// What each activation means.
BOXCAR_ANYWHERE inline float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return std::max(x, 0.0F);
    case Activation::kHardSigmoid:
      return std::clamp(x + 3, 0.0F, 6.0F) / 6;
    case Activation::kHardSwish:
      return x * std::clamp(x + 3, 0.0F, 6.0F) / 6;
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kGelu:
      return 0.5F * x * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
  }
  return x;
}

struct Activate {
  Activation activation = Activation::kNone;

  Traits traits() const {
    return Traits(to_string(activation), {Reads::kFeatures}, Gives::kLikeFirst, Reuses::kInPlace,
                  Gaps::kYes, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// a, b -> a + b, broadcast as in NumPy.
struct Add {
  /// A promise, checked for each shape, that nothing is broadcast. Only such a sum can be fused.
  bool same_shape = false;

  Traits traits() const {
    return Traits("Add", {Reads::kFeatures}, Gives::kLikeLargest, Reuses::kInPlace, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// a, b -> a * b, broadcast as in NumPy.
struct Mul {
  Traits traits() const {
    return Traits("Mul", {Reads::kFeatures}, Gives::kLikeLargest, Reuses::kInPlace, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
