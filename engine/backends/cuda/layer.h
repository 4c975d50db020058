#pragma once

#include <optional>

#include "engine/backends/cuda/make_kernel.h"

namespace boxcar::cuda {

/// A convolution or a linear layer, with its weights on the GPU.
class Layer {
 public:
  /// The node's input `weight` is its weight, and the next one its bias. A linear layer is an `op`
  /// with only an activation. Its result is stored in `result`, unless its arithmetic is float32.
  Layer(const Conv& op, const Site& site, size_t weight, Precision result);

  /// What it multiplies in.
  Precision precision() const { return precision_; }

  /// For a signature like a Conv's or a Linear's. The step holds a copy of this.
  Step operator()(const Signature& signature) const;

 private:
  struct Packed {
    TensorType type;
    Buffer memory;
  };

  /// An input's or a weight's type, as the libraries like it.
  TensorType for_library(TensorType type, const Shape& filter) const;
  TensorType weight_for_library(TensorType type, const Shape& filter) const;
  static Packed pack(const Site& site, size_t input, const TensorType& type, const Shape& read_as);
  Step library_step(const Signature& signature) const;

  Conv op_;
  Precision precision_;
  bool depthwise_ = false;
  // If they are constants.
  std::optional<Packed> weight_;
  std::optional<Packed> bias_;
};

}  // namespace boxcar::cuda
