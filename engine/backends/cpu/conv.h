#pragma once

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {

// The algorithms for a convolution with constant weights, on channels-last maps.
Kernel make_gemm_conv(const Conv& op, const Site& site);
Kernel make_winograd_conv(const Conv& op, const Site& site);
Kernel make_depthwise_conv(const Conv& op, const Site& site);
Kernel make_onednn_conv(const Conv& op, const Site& site);

/// A convolution's residual, by output pixel.
class Residual {
 public:
  explicit Residual(const Operands& io)
      : data_(io.inputs.size() > kResidual ? io.inputs[kResidual].as<const float>() : nullptr),
        to_(io.outputs[0].shape()),
        from_(data_ != nullptr ? MapShape(io.inputs[kResidual].shape()) : to_) {}

  /// `pixel` counts over the whole batch. Null if there is no residual.
  const float* operator()(int64_t pixel) const {
    if (data_ == nullptr) return nullptr;
    if (from_.height == to_.height && from_.width == to_.width) return data_ + pixel * to_.channels;
    const int64_t row = pixel / to_.width;
    return data_ + from_.offset(row / to_.height,
                                nearest_source(row % to_.height, from_.height, to_.height),
                                nearest_source(pixel % to_.width, from_.width, to_.width));
  }

 private:
  const float* data_;
  MapShape to_;
  MapShape from_;
};

}  // namespace boxcar::cpu
