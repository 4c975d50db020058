#pragma once

#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// x [N, C, H, W], then scale, bias, mean and variance, each [C] -> as x.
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

/// Over the last axis.
struct Softmax {
  static constexpr const char* kName = "Softmax";

  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
