#pragma once

#include "engine/backends/cuda/runtime/stream.h"
#include "engine/backends/host/block.h"
#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// Our own kernels. Each of these enqueues one or a few, and returns. Unless it says otherwise, it
// takes tensors in any layout and precision, and computes in float32. The operator's traits
// say whether they may also have gaps.

namespace boxcar::cuda {

/// An operator past one of these runs on the host.
inline constexpr int kMostRank = 6;
inline constexpr int kMostLevels = 8;

/// Converts as Cast does. Both have `to`'s shape, and are the same block or do not overlap.
void copy(const host::Block& from, const host::Block& to, Stream& stream);

void enqueue(const Activate& op, const Operands& io, Stream& stream);
void enqueue(const Add& op, const Operands& io, Stream& stream);
void enqueue(const Attention& op, const Operands& io, Stream& stream);
void enqueue(const BatchNorm& op, const Operands& io, Stream& stream);
void enqueue(const Binary& op, const Operands& io, Stream& stream);
void enqueue(const Cast& op, const Operands& io, Stream& stream);
void enqueue(const ClassMasks& op, const Operands& io, Stream& stream);
void enqueue(const Compare& op, const Operands& io, Stream& stream);
void enqueue(const DeformableAttention& op, const Operands& io, Stream& stream);
void enqueue(const Gather& op, const Operands& io, Stream& stream);
void enqueue(const GatherElements& op, const Operands& io, Stream& stream);
void enqueue(const GatherNd& op, const Operands& io, Stream& stream);
void enqueue(const GridSample& op, const Operands& io, Stream& stream);
void enqueue(const HeatmapKeypoints& op, const Operands& io, Stream& stream);
void enqueue(const ImageTokens& op, const Operands& io, Stream& stream);
void enqueue(const Mul& op, const Operands& io, Stream& stream);
void enqueue(const Range& op, const Operands& io, Stream& stream);
void enqueue(const Reduce& op, const Operands& io, Stream& stream);
void enqueue(const ScaledAttention& op, const Operands& io, Stream& stream);
void enqueue(const Softmax& op, const Operands& io, Stream& stream);
void enqueue(const Unary& op, const Operands& io, Stream& stream);
void enqueue(const Where& op, const Operands& io, Stream& stream);

/// Of rank 4, and only along the last two axes.
void enqueue(const Interpolate& op, const Operands& io, Stream& stream);
// Only Scatter::kReplace.
void enqueue(const ScatterElements& op, const Operands& io, Stream& stream);
void enqueue(const ScatterNd& op, const Operands& io, Stream& stream);

// Maps are channels-last, and boxes are whole floats.
void enqueue(const ExpectedValues& op, const Operands& io, Stream& stream);
void enqueue(const GlobalAveragePool& op, const Operands& io, Stream& stream);
void enqueue(const GroupNorm& op, const Operands& io, Stream& stream);
void enqueue(const IndexedRoiAlign& op, const Operands& io, Stream& stream);
void enqueue(const MaxPool& op, const Operands& io, Stream& stream);
void enqueue(const Pool& op, const Operands& io, Stream& stream);
void enqueue(const ResizeNearest& op, const Operands& io, Stream& stream);
void enqueue(const RoiAlign& op, const Operands& io, Stream& stream);

// All is plain and whole, and a TopK's values are f32.
void enqueue(const CumSum& op, const Operands& io, Stream& stream);
void enqueue(const DecodeBoxes& op, const Operands& io, Stream& stream);
void enqueue(const DetectedRegions& op, const Operands& io, Stream& stream);
void enqueue(const LayerNorm& op, const Operands& io, Stream& stream);
void enqueue(const NmsAcrossClasses& op, const Operands& io, Stream& stream);
void enqueue(const NonMaxSuppression& op, const Operands& io, Stream& stream);
void enqueue(const RotatedNms& op, const Operands& io, Stream& stream);
void enqueue(const SelectBoxes& op, const Operands& io, Stream& stream);
void enqueue(const TopK& op, const Operands& io, Stream& stream);
/// No image has more than `most_regions`.
void enqueue(const BatchedNms& op, int64_t most_regions, const Operands& io, Stream& stream);

// `anchors` has the levels' end to end, on the device.
void enqueue(const BestAnchors& op, const Box* anchors, const Operands& io, Stream& stream);
void enqueue(const Proposals& op, const Box* anchors, const Operands& io, Stream& stream);

// The others need none.
size_t scratch_bytes(const BatchedNms& op, int64_t most_regions, const Signature& signature);
size_t scratch_bytes(const BestAnchors& op, const Signature& signature);
size_t scratch_bytes(const GroupNorm& op, const Signature& signature);
size_t scratch_bytes(const HeatmapKeypoints& op, const Signature& signature);
size_t scratch_bytes(const NmsAcrossClasses& op, const Signature& signature);
size_t scratch_bytes(const NonMaxSuppression& op, const Signature& signature);
size_t scratch_bytes(const Proposals& op, const Signature& signature);
size_t scratch_bytes(const RotatedNms& op, const Signature& signature);
size_t scratch_bytes(const ScatterElements& op, const Signature& signature);
size_t scratch_bytes(const ScatterNd& op, const Signature& signature);
size_t scratch_bytes(const SelectBoxes& op, const Signature& signature);
size_t scratch_bytes(const TopK& op, const Signature& signature);

/// Whether attention with these queries, keys and values runs on the tensor cores.
bool attends_on_tensor_cores(const Attention& op, const Types& inputs);
bool attends_on_tensor_cores(const ScaledAttention& op, const Types& inputs);

/// Between maps of one height and width. `to` has as many of the first two axes or more, and gets
/// zeros there.
void copy_padded(const TensorView& from, const TensorView& to, Stream& stream);

// A layer's tensors have their channels innermost. Its maps may be some of the channels of larger
// ones.

/// What follows a layer's sums: result = activation(sums + bias + residual). The bias and the
/// residual may have no data. A residual of another height or width is read as ResizeNearest would.
struct LayerEnd {
  int64_t channels() const {
    return result.dim(result.type.layout == Layout::kChannelsLast ? 1 : -1);
  }

  TensorView bias;
  TensorView residual;
  Activation activation = Activation::kNone;
  bool adds_last = false;  ///< As a Conv's.
  TensorView result;
};
/// The sums may be the result itself, have spare channels, or have no data and stand for zeros.
void enqueue(const LayerEnd& end, const TensorView& sums, Stream& stream);

/// The weight is [1, C, h, w].
void enqueue_depthwise(const Window& window, const TensorView& input, const TensorView& weight,
                       const LayerEnd& end, Stream& stream);

/// The end of a ConvTranspose. `products` is a map like its input, with a channel for each group,
/// tap and channel of the result, in that order.
void enqueue_sum_of_taps(const ConvTranspose& op, const TensorView& products, const Operands& io,
                         Stream& stream);

/// A block's share of a dense layer's result.
struct DenseTile {
  /// float32 keeps two sets of sums, which the largest has no registers for.
  constexpr bool suits(Precision factors) const {
    return factors != Precision::kF32 || filters < 128;
  }
  constexpr size_t shared_bytes() const { return size_t{128} * stages * (pixels + filters); }
  bool operator==(const DenseTile&) const = default;

  int pixels = 0;
  int filters = 0;
  int warps_across = 0;  ///< Of its four.
  int stages = 0;        ///< Rounds of 128 bytes a row that shared memory holds.
};
inline constexpr std::array<DenseTile, 5> kDenseTiles = {
    {{32, 32, 2, 6}, {64, 32, 1, 4}, {64, 64, 2, 4}, {128, 64, 2, 3}, {128, 128, 2, 3}}};

/// A convolution without groups, or a linear layer, with its end, in one launch. The input and the
/// weight have one precision, and their pixels start on multiples of kDenseAlignment bytes. The
/// weight may have spare filters.
struct DenseLayer {
  TensorView input;
  TensorView weight;
  Window window;
  LayerEnd end;
  DenseTile tile;  ///< One of kDenseTiles that suits the weight.
  /// For float32, which loses no accuracy there. Half precision always is.
  bool on_tensor_cores = true;
};
inline constexpr int kDenseAlignment = 16;
void enqueue(const DenseLayer& layer, Stream& stream);

}  // namespace boxcar::cuda
