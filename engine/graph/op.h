#pragma once

#include <type_traits>
#include <variant>

#include "engine/graph/ops/arithmetic.h"
#include "engine/graph/ops/control.h"
#include "engine/graph/ops/deformable_attention.h"
#include "engine/graph/ops/detection.h"
#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/indexing.h"
#include "engine/graph/ops/listed_boxes.h"
#include "engine/graph/ops/movement.h"
#include "engine/graph/ops/normalization.h"
#include "engine/graph/ops/products.h"
#include "engine/graph/ops/quantize.h"
#include "engine/graph/ops/reduction.h"
#include "engine/graph/ops/region_details.h"
#include "engine/graph/ops/reshaping.h"
#include "engine/graph/ops/rotated_nms.h"
#include "engine/graph/ops/sampling.h"
#include "engine/graph/ops/select_boxes.h"
#include "engine/graph/ops/spatial.h"
#include "engine/graph/ops/transformer.h"
#include "engine/graph/ops/weighted.h"

namespace boxcar {

/// Every operator. Backends visit this, so one that lacks a kernel does not compile.
using Operators = std::variant<
    Activate, Add, Attention, BatchedNms, BatchNorm, BestAnchors, Binary, Cast, ClassMasks, Compare,
    Concat, Conv, ConvTranspose, CumSum, DecodeBoxes, DeformableAttention, DetectedRegions, Expand,
    ExpandedDepthwise, ExpectedValues, Flatten, Gather, GatherElements, GatherNd, GlobalAveragePool,
    GridSample, GroupNorm, HeatmapKeypoints, If, ImageTokens, IndexedRoiAlign, Interpolate,
    LayerNorm, Linear, Loop, MatMul, MaxPool, Mul, NmsAcrossClasses, NonMaxSuppression, NonZero,
    Pad, Pool, Proposals, Quantize, Range, Reduce, Reshape, ResizeNearest, RoiAlign, RoiLinear,
    RotatedNms, ScaledAttention, ScatterElements, ScatterNd, SelectBoxes, ShapeOf, Slice, Softmax,
    Split, Squeeze, Tile, TopK, Transpose, Unary, Unsqueeze, Where>;

/// The place of `Known` among a variant's types, or their number if it is none of them.
template <class Known, class... Ops>
constexpr size_t place_among(const std::variant<Ops...>* /*tag*/) {
  constexpr bool kMatches[] = {std::is_same_v<Known, Ops>...};
  size_t place = 0;
  while (place < sizeof...(Ops) && !kMatches[place]) ++place;
  return place;
}
template <class Known>
inline constexpr size_t kOperatorIndex = place_among<Known>(static_cast<const Operators*>(nullptr));

template <class Known>
concept IsOperator = (kOperatorIndex<Known> < std::variant_size_v<Operators>);

/// One of the Operators. Making, copying and destroying so wide a variant takes seconds to compile,
/// so all that is in op.cpp.
class Op : public Operators {
 public:
  Op();
  template <IsOperator Known>
  Op(Known known) : Op(kOperatorIndex<Known>, &known) {}
  Op(const Op& other);
  Op(Op&& other) noexcept;
  Op& operator=(const Op& other);
  Op& operator=(Op&& other) noexcept;
  ~Op();

  Traits traits() const;

 private:
  /// Moves from `known`, which is the operator with that index.
  Op(size_t index, void* known);
};

template <class... Ops>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

inline const char* name_of(const Op& op) { return op.traits().name; }

/// The outputs' types. Not for an operator with subgraphs.
Types infer(const Op& op, Inputs inputs);
/// Whether those depend on that input's elements.
inline bool shapes_from(const Op& op, size_t input) {
  return op.traits().reads(input) == Reads::kShape;
}
/// Whether the outputs depend on nothing of that input but its type.
inline bool reads_type_only(const Op& op, size_t input) {
  return op.traits().reads(input) == Reads::kType;
}
/// Whether that input is a weight or a bias, which a backend may pack.
inline bool is_parameter(const Op& op, size_t input) {
  return op.traits().reads(input) == Reads::kParameter;
}

/// Empty for all but If and Loop.
inline Effort::Graphs subgraphs(const Op& op) { return op.traits().effort.graphs; }

/// The activation that a layer with weights ends with, or null for any other operator.
inline const Activation* fused_activation(const Op& op) { return op.traits().effort.activation; }
inline Activation* fused_activation(Op& op) {
  return const_cast<Activation*>(op.traits().effort.activation);
}

/// As the direct algorithm would do them; 0 where they are negligible.
double multiply_adds(const Op& op, const Types& inputs, const Types& outputs);

}  // namespace boxcar
