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
  /// The residual is added after the activation, as in a YOLO's blocks.
  bool adds_last = false;

  Types infer(const Types& inputs) const;
};

/// A 1x1 convolution, and a depthwise one on its result. A pass joins the two, so that the wide map
/// between them is never written out.
///
/// x, the first's weight and bias, the second's weight and bias -> the second's result.
struct ExpandedDepthwise {
  static constexpr const char* kName = "ExpandedDepthwise";
  static constexpr size_t kDepthwiseWeight = 3;

  Activation activation = Activation::kNone;  ///< Between the two.
  Conv depthwise;

  Types infer(const Types& inputs) const;
};

/// x [..., C], weight [K, C], bias [K], optional residual -> [..., K].
struct Linear {
  static constexpr const char* kName = "Linear";
  Activation activation = Activation::kNone;

  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
