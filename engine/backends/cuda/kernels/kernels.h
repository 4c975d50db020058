#pragma once

#include "engine/backends/cuda/runtime/stream.h"
#include "engine/backends/host/block.h"
#include "engine/backends/kernel.h"
#include "engine/graph/ops/arithmetic.h"
#include "engine/graph/ops/indexing.h"
#include "engine/graph/ops/listed_boxes.h"
#include "engine/graph/ops/normalization.h"
#include "engine/graph/ops/products.h"
#include "engine/graph/ops/reduction.h"
#include "engine/graph/ops/sampling.h"
#include "engine/graph/ops/transformer.h"

// Our own kernels. Each of these enqueues one or a few, and returns. Unless it says otherwise, it
// takes tensors in any layout and precision, and computes in float32.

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
void enqueue(const Compare& op, const Operands& io, Stream& stream);
void enqueue(const Gather& op, const Operands& io, Stream& stream);
void enqueue(const GatherElements& op, const Operands& io, Stream& stream);
void enqueue(const GatherNd& op, const Operands& io, Stream& stream);
void enqueue(const GridSample& op, const Operands& io, Stream& stream);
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
void enqueue(const GlobalAveragePool& op, const Operands& io, Stream& stream);
void enqueue(const IndexedRoiAlign& op, const Operands& io, Stream& stream);
void enqueue(const MaxPool& op, const Operands& io, Stream& stream);
void enqueue(const Pool& op, const Operands& io, Stream& stream);
void enqueue(const ResizeNearest& op, const Operands& io, Stream& stream);
void enqueue(const RoiAlign& op, const Operands& io, Stream& stream);

/// All is plain.
void enqueue(const LayerNorm& op, const Operands& io, Stream& stream);

// All is plain and whole, and a TopK's values are f32.
void enqueue(const CumSum& op, const Operands& io, Stream& stream);
void enqueue(const DecodeBoxes& op, const Operands& io, Stream& stream);
void enqueue(const NmsAcrossClasses& op, const Operands& io, Stream& stream);
void enqueue(const NonMaxSuppression& op, const Operands& io, Stream& stream);
void enqueue(const SelectQueries& op, const Operands& io, Stream& stream);
void enqueue(const TopK& op, const Operands& io, Stream& stream);
/// No image has more than `most_regions`.
void enqueue(const BatchedNms& op, int64_t most_regions, const Operands& io, Stream& stream);

/// `anchors` has the levels' end to end, on the device.
void enqueue(const Proposals& op, const Box* anchors, const Operands& io, Stream& stream);

// The others need none.
size_t scratch_bytes(const BatchedNms& op, int64_t most_regions, const Signature& signature);
size_t scratch_bytes(const NmsAcrossClasses& op, const Signature& signature);
size_t scratch_bytes(const NonMaxSuppression& op, const Signature& signature);
size_t scratch_bytes(const Proposals& op, const Signature& signature);
size_t scratch_bytes(const ScatterElements& op, const Signature& signature);
size_t scratch_bytes(const ScatterNd& op, const Signature& signature);
size_t scratch_bytes(const SelectQueries& op, const Signature& signature);
size_t scratch_bytes(const TopK& op, const Signature& signature);

/// The end of a layer: result = activation(sums + bias + residual). Channels are innermost in all
/// of them, any of the three may have no data, and the sums may be the result itself, or have
/// channels that the bias has not. A residual of another height or width is read as ResizeNearest
/// would.
struct LayerEnd {
  TensorView sums;
  TensorView bias;
  TensorView residual;
  Activation activation = Activation::kNone;
  TensorView result;
};
void enqueue(const LayerEnd& end, Stream& stream);

/// A depthwise convolution with no residual. Its input and its weight, which is [1, C, h, w], are
/// channels-last.
void enqueue_depthwise(const Conv& op, const Operands& io, Stream& stream);

}  // namespace boxcar::cuda
