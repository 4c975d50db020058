#pragma once

#include <array>
#include <variant>

#include "engine/input/input_spec.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

/// No step's result may be wider or taller, which keeps arithmetic on sizes far from overflow.
inline constexpr int kMaxStepSide = 1 << 20;

/// One value for each of red, green and blue.
using Channels = std::array<float, 3>;

enum class Interpolation { kNearest, kNearestExact, kBilinear, kBicubic, kLanczos };

/// Each library rounds a resize of bytes in its own way.
enum class ByteArithmetic {
  kTorch,
  kOpenCv,  ///< Bilinear without antialiasing only.
  kPillow,
};

/// torch's interpolate(), without align_corners, to the step's size. Its arithmetic is that of the
/// step's dtype: a float step may read uint8.
struct Resize {
  Interpolation interpolation = Interpolation::kBilinear;
  bool antialias = true;
  ByteArithmetic arithmetic = ByteArithmetic::kTorch;
};

enum class PaddingMode { kConstant, kEdge, kReflect, kSymmetric };

/// A crop, a pad or both: the window of the step's size whose corner is at (left, top) in the
/// input. `mode` says what the window holds where it reaches outside.
struct Cutout {
  int left = 0;
  int top = 0;
  PaddingMode mode = PaddingMode::kConstant;
  Channels fill{};
};

/// Every channel becomes the luma, rounded down on uint8.
struct Grayscale {};

/// Multiplies in float32 and converts to the step's dtype: to uint8 by clamping and rounding down.
struct Convert {
  float scale = 1;
};

/// Exchanges the first channel and the last, on floats.
struct SwapRedAndBlue {};

/// (value - mean) / deviation, on floats.
struct Normalize {
  Channels mean{};
  Channels deviation{};
};

/// An operation on a three-channel image, with the size and dtype (kU8 or kF32) of its result.
struct RecipeStep {
  using Operation = std::variant<Resize, Cutout, Grayscale, Convert, SwapRedAndBlue, Normalize>;

  Operation operation;
  Size size;
  DType dtype = DType::kU8;

  /// Whether a pixel of the result depends on the same pixel of the input alone.
  bool is_pointwise() const {
    return !std::holds_alternative<Resize>(operation) && !std::holds_alternative<Cutout>(operation);
  }
};

}  // namespace boxcar
