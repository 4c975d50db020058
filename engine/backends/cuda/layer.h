#pragma once

#include <optional>

#include "engine/backends/cuda/dense_choice.h"
#include "engine/backends/cuda/make_kernel.h"

namespace boxcar::cuda {

/// A convolution or a linear layer, with its weights on the GPU.
class Layer {
 public:
  /// The node's input `weight` is its weight, and the next one its bias. A linear layer is an `op`
  /// with only an activation.
  Layer(const Conv& op, const Site& site, size_t weight);

  /// What it multiplies in.
  Precision precision() const { return precision_; }

  /// For a signature like a Conv's or a Linear's. The step holds a copy of this.
  Step operator()(const Signature& signature) const;

 private:
  struct Packed {
    TensorView view() const { return {type, memory.data()}; }

    TensorType type;
    Buffer memory;
  };

  /// An input's or a weight's type, as the kernels like it.
  TensorType for_kernels(TensorType type, const Shape& filter) const;
  TensorType weight_for_kernels(TensorType type, const Shape& filter) const;
  static Packed pack(const Site& site, size_t input, const TensorType& type, const Shape& read_as);

  Step depthwise_step() const;
  // These three take a signature whose inputs have those types.
  /// Our own kernel, if it can take the layer.
  std::optional<Step> dense_step(const Signature& signature) const;
  Step library_step(const Signature& signature, const std::optional<Step>& dense) const;
  bool libraries_fuse(const Signature& signature) const;

  Conv op_;
  Gpu* gpu_;
  Precision precision_;
  bool depthwise_ = false;
  // If they are constants.
  std::optional<Packed> weight_;
  std::optional<Packed> bias_;
  std::optional<Packed> narrow_bias_;  ///< The libraries want it as narrow as the result.
};

}  // namespace boxcar::cuda
