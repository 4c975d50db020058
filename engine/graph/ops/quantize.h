#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// 256 evenly spaced numbers for each channel: the code q stands for scale * (q - zero). So a zero
/// is always among them.
struct Grid {
  static constexpr int kLastCode = 255;

  std::vector<float> scales;   ///< Positive. One for each channel, or one for all.
  std::vector<uint8_t> zeros;  ///< As many.
  int64_t axis = 1;            ///< Of the channels.

  int64_t channels() const { return std::ssize(scales); }
  bool per_channel() const { return channels() > 1; }
  float scale(int64_t channel) const { return scales[per_channel() ? channel : 0]; }
  int zero(int64_t channel) const { return zeros[per_channel() ? channel : 0]; }

  /// How many elements of such a tensor lie together in one channel; 1 if it has no channels.
  int64_t stride_in(const TensorType& type) const;

  /// The number on the grid that is nearest to x. A tie goes to the even step.
  float nearest(float x, int64_t channel) const {
    const auto below = static_cast<float>(zero(channel));
    return scale(channel) *
           std::clamp(std::nearbyint(x / scale(channel)), -below, kLastCode - below);
  }

  bool operator==(const Grid& other) const {
    return scales == other.scales && zeros == other.zeros && (!per_channel() || axis == other.axis);
  }
};

using SharedGrid = std::shared_ptr<const Grid>;

/// x -> x rounded to a grid, and still f32: ONNX's QuantizeLinear with its DequantizeLinear.
struct Quantize {
  SharedGrid grid;

  Traits traits() const {
    return Traits("Quantize", {Reads::kNumbers}, Gives::kLikeFirst, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
