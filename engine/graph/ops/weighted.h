#pragma once

#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/spatial.h"

namespace boxcar {

/// The inputs of Conv and Linear. Both give activation(input * weight + bias + residual); passes
/// supply the residual and the activation.
enum WeightedInput : size_t { kInput, kWeight, kBias, kResidual };

/// One for each weight of each result's filter.
double layer_multiply_adds(const Types& inputs, const Types& outputs);

/// x [N, C, H, W], weight [K, C / groups, h, w], bias [K], optional residual -> [N, K, H', W'].
struct Conv {
  Window window;
  int groups = 1;
  Activation activation = Activation::kNone;
  /// The residual may have another height and width, and is read as ResizeNearest would.
  bool resizes_residual = false;
  /// The residual is added after the activation, as in a YOLO's blocks.
  bool adds_last = false;

  Traits traits() const {
    return Traits("Conv", {Reads::kFactor, Reads::kParameter, Reads::kParameter, Reads::kFeatures},
                  Gives::kMap, Reuses::kNever, Gaps::kNo,
                  Effort::layer(layer_multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

/// Each input pixel adds its window to the result, `stride` from its neighbour's. It takes no
/// residual.
///
/// x [N, C, H, W], weight [C, K / groups, h, w], bias [K] -> [N, K, H', W'].
struct ConvTranspose {
  static constexpr int kMostStride = 64;

  int stride = 1;
  int padding = 0;         ///< Cut from each edge of the result.
  int output_padding = 0;  ///< Added at its bottom and right.
  int groups = 1;
  Activation activation = Activation::kNone;

  static double multiply_adds(const Types& inputs, const Types& outputs);
  Traits traits() const {
    return Traits("ConvTranspose", {Reads::kFactor, Reads::kParameter}, Gives::kMap, Reuses::kNever,
                  Gaps::kNo, Effort::layer(multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

/// A 1x1 convolution, and a depthwise one on its result. A pass joins the two, so that the wide map
/// between them is never written out.
///
/// x, the first's weight and bias, the second's weight and bias -> the second's result.
struct ExpandedDepthwise {
  static constexpr size_t kDepthwiseWeight = 3;

  Activation activation = Activation::kNone;  ///< Between the two.
  Conv depthwise;

  static double multiply_adds(const Types& inputs, const Types& outputs);
  Traits traits() const {
    return Traits("ExpandedDepthwise", {Reads::kFactor, Reads::kParameter}, Gives::kMap,
                  Reuses::kNever, Gaps::kNo, Effort::layer(multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

/// x [..., C], weight [K, C], bias [K], optional residual -> [..., K].
struct Linear {
  Activation activation = Activation::kNone;

  Traits traits() const {
    return Traits(
        "Linear", {Reads::kFactor, Reads::kParameter, Reads::kParameter, Reads::kFeatures},
        Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::layer(layer_multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
