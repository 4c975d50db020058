#pragma once

#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {

/// A layer's operand, as a row of channels for each pixel.
struct Rows {
  Rows() = default;
  Rows(const TensorView& view, int64_t channels)
      : data(view), pitch(narrow(view.part_strides.empty() ? channels : view.part_strides[3])) {}

  bool takes_packs() const { return !data.given() || (pitch % kPack == 0 && data.takes_packs()); }

  Data data;
  int pitch = 0;
};

/// With the choice outside the loop, where the compiler can drop the other activations.
template <int kCount>
__device__ void activate_all(Activation activation, Pack<kCount>& values) {
  const auto each = [&](Activation known) {
    for (float& value : values.of) value = activate(known, value);
  };
  // clang-format off
  switch (activation) {
    case Activation::kNone: return;
    case Activation::kRelu: return each(Activation::kRelu);
    case Activation::kHardSigmoid: return each(Activation::kHardSigmoid);
    case Activation::kHardSwish: return each(Activation::kHardSwish);
    case Activation::kSigmoid: return each(Activation::kSigmoid);
    case Activation::kSilu: return each(Activation::kSilu);
    case Activation::kGelu: return each(Activation::kGelu);
  }
  // clang-format on
}

/// A LayerEnd, for whichever kernel has the layer's sums.
class Ending {
 public:
  explicit Ending(const LayerEnd& end)
      : channels(end.channels()),
        bias_(end.bias),
        residual_(end.residual, channels),
        result_(end.result, channels),
        activation_(end.activation),
        adds_last_(end.adds_last),
        resizes_(residual_.data.given() && end.residual.shape() != end.result.shape()) {
    if (!resizes_) return;
    from_ = end.residual;
    to_ = end.result;
  }

  bool takes_packs() const {
    return channels % kPack == 0 && bias_.takes_packs() && residual_.takes_packs() &&
           result_.takes_packs();
  }

  template <int kCount>
  __device__ void finish(int pixel, int channel, Pack<kCount> sums) const {
    const auto add = [&](const Pack<kCount>& terms) {
      for (int i = 0; i < kCount; ++i) sums.of[i] += terms.of[i];
    };
    Pack<kCount> residual{};
    const bool adds = residual_.data.given();
    if (adds) {
      residual = residual_.data.pack<kCount>(
          (resizes_ ? source_of(pixel) : pixel * residual_.pitch) + channel);
    }
    if (bias_.given()) add(bias_.pack<kCount>(channel));
    if (adds && !adds_last_) add(residual);
    activate_all(activation_, sums);
    if (adds && adds_last_) add(residual);
    result_.data.set_pack(pixel * result_.pitch + channel, sums);
  }

  Divisor channels;

 private:
  __device__ int source_of(int pixel) const {
    const int x = to_.width.take_from(pixel);
    const int y = to_.height.take_from(pixel);
    return from_.offset(pixel, 0, static_cast<int>(nearest_source(y, from_.height, to_.height)),
                        static_cast<int>(nearest_source(x, from_.width, to_.width)));
  }

  Data bias_;
  Rows residual_;
  Rows result_;
  Activation activation_;
  bool adds_last_;
  bool resizes_;
  // If it resizes.
  Maps from_;
  Maps to_;
};

}  // namespace boxcar::cuda
