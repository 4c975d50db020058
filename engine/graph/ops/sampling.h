#pragma once

#include <array>

#include "engine/graph/ops/axes.h"

// Operators that compute each result from a neighbourhood of an f32 input.

namespace boxcar {

/// x [N, C, H, W] -> [N, C, H', W'], with all of ONNX's options. MaxPool is the usual case of it.
struct Pool {
  enum class Kind { kMax, kMean, kMeanWithPadding };
  /// With kSame..., the pads are those that make the result ceil(extent / stride).
  enum class Padding { kGiven, kSameMoreAfter, kSameMoreBefore };

  struct Axis {
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t before = 0;
    int64_t after = 0;
  };

  Kind kind = Kind::kMax;
  std::array<Axis, 2> axes;
  Padding padding = Padding::kGiven;
  bool ceil_mode = false;

  /// One of `axes`, with its pads for this extent.
  Axis padded(size_t axis, int64_t extent) const;
  Traits traits() const {
    return Traits("Pool", {Reads::kMap}, Gives::kMap, Reuses::kNever, Gaps::kYes, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, optional scales, optional sizes (one of the two) -> x, resized.
struct Interpolate {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class Coordinates {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
  };
  enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil };
  enum class Fit { kStretch, kNotLarger, kNotSmaller };

  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  Fit fit = Fit::kStretch;
  Shape axes;  ///< Those that the scales or sizes are for; empty for all.
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;

  struct Target {
    Shape shape;
    std::vector<float> scales;
  };
  Target target(Inputs inputs) const;

  Traits traits() const {
    return Traits("Resize", {Reads::kFeatures, Reads::kShape}, Gives::kLikeFirst, Reuses::kNever,
                  Gaps::kYes, Effort::light());
  }
  Types infer(Inputs inputs) const;
};

/// x [N, C, H, W], grid [N, h, w, 2] of (x, y) from -1 to 1 -> [N, C, h, w].
struct GridSample {
  enum class Outside { kZeros, kBorder, kReflection };

  bool nearest = false;  ///< Otherwise bilinear.
  Outside outside = Outside::kZeros;
  bool align_corners = false;

  Traits traits() const {
    return Traits("GridSample", {Reads::kFeatures, Reads::kNumbers}, Gives::kPlain, Reuses::kNever,
                  Gaps::kYes, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
