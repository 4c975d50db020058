#pragma once

#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// x [N, C, ...], then scale, bias, mean and variance, each [C] -> as x.
struct BatchNorm {
  static constexpr const char* kName = "BatchNorm";
  float epsilon = 1e-5F;

  Types infer(const Types& inputs) const;
};

/// x [..., C], scale [C], bias [C] -> as x.
struct LayerNorm {
  static constexpr const char* kName = "LayerNorm";
  float epsilon = 1e-5F;

  Types infer(const Types& inputs) const;
};

struct Softmax {
  static constexpr const char* kName = "Softmax";
  int64_t axis = -1;

  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
