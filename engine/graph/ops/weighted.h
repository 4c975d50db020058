#pragma once

#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/spatial.h"

namespace boxcar {

/// The inputs of Conv and Linear. Both give activation(input * weight + bias + residual); passes
/// supply the residual and the activation.
enum WeightedInput : size_t { kInput, kWeight, kBias, kResidual };

/// x [N, C, H, W], weight [K, C / groups, h, w], bias [K], optional residual -> [N, K, H', W'].
struct Conv {
  static constexpr const char* kName = "Conv";
  Window window;
  int groups = 1;
  Activation activation = Activation::kNone;
  /// The residual may have another height and width, and is read as ResizeNearest would.
  bool resizes_residual = false;

  Types infer(const Types& inputs) const;
};

/// x [..., C], weight [K, C], bias [K], optional residual -> [..., K].
struct Linear {
  static constexpr const char* kName = "Linear";
  Activation activation = Activation::kNone;

  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
