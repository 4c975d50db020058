#pragma once

#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

namespace boxcar::reference {

void run(const Activate& op, const Operands& io);
void run(const Attention& op, const Operands& io);
void run(const BatchedNms& op, const Operands& io);
void run(const BestAnchors& op, const Operands& io);
void run(const ClassMasks& op, const Operands& io);
void run(const Conv& op, const Operands& io);
void run(const ConvTranspose& op, const Operands& io);
void run(const DecodeBoxes& op, const Operands& io);
void run(const DeformableAttention& op, const Operands& io);
void run(const DetectedRegions& op, const Operands& io);
void run(const ExpandedDepthwise& op, const Operands& io);
void run(const ExpectedValues& op, const Operands& io);
void run(const GlobalAveragePool& op, const Operands& io);
void run(const GroupNorm& op, const Operands& io);
void run(const HeatmapKeypoints& op, const Operands& io);
void run(const ImageTokens& op, const Operands& io);
void run(const IndexedRoiAlign& op, const Operands& io);
void run(const LayerNorm& op, const Operands& io);
void run(const Linear& op, const Operands& io);
void run(const MatMul& op, const Operands& io);
void run(const MaxPool& op, const Operands& io);
void run(const NmsAcrossClasses& op, const Operands& io);
void run(const NonMaxSuppression& op, const Operands& io);
void run(const Proposals& op, const Operands& io);
void run(const Quantize& op, const Operands& io);
void run(const ResizeNearest& op, const Operands& io);
void run(const RoiAlign& op, const Operands& io);
void run(const RoiLinear& op, const Operands& io);
void run(const ScaledAttention& op, const Operands& io);
void run(const RotatedNms& op, const Operands& io);
void run(const SelectBoxes& op, const Operands& io);
void run(const Softmax& op, const Operands& io);

/// Indexes a rank-4 f32 tensor of either layout.
class Maps {
 public:
  explicit Maps(const TensorView& view) : data_(view.as<float>()), strides_(view.type.strides()) {}

  float& operator()(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return data_[n * strides_[0] + c * strides_[1] + y * strides_[2] + x * strides_[3]];
  }

 private:
  float* data_;
  Shape strides_;
};

/// Sets each element of a rank-4 tensor to `value(n, c, y, x)`.
template <class Value>
void fill_maps(const TensorView& output, const Value& value) {
  const Maps maps(output);
  for (int64_t n = 0; n < output.dim(0); ++n) {
    for (int64_t c = 0; c < output.dim(1); ++c) {
      for (int64_t y = 0; y < output.dim(2); ++y) {
        for (int64_t x = 0; x < output.dim(3); ++x) {
          maps(n, c, y, x) = static_cast<float>(value(n, c, y, x));
        }
      }
    }
  }
}

}  // namespace boxcar::reference
