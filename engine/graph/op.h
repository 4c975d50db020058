#pragma once

#include <variant>

#include "engine/graph/ops/arithmetic.h"
#include "engine/graph/ops/control.h"
#include "engine/graph/ops/detection.h"
#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/indexing.h"
#include "engine/graph/ops/listed_boxes.h"
#include "engine/graph/ops/movement.h"
#include "engine/graph/ops/normalization.h"
#include "engine/graph/ops/products.h"
#include "engine/graph/ops/quantize.h"
#include "engine/graph/ops/reduction.h"
#include "engine/graph/ops/reshaping.h"
#include "engine/graph/ops/sampling.h"
#include "engine/graph/ops/select_boxes.h"
#include "engine/graph/ops/spatial.h"
#include "engine/graph/ops/transformer.h"
#include "engine/graph/ops/weighted.h"

namespace boxcar {

/// Every operator. Backends visit this, so one that lacks a kernel does not compile.
using Op =
    std::variant<Activate, Add, Attention, BatchedNms, BatchNorm, Binary, Cast, Compare, Concat,
                 Conv, CumSum, DecodeBoxes, Expand, ExpandedDepthwise, Flatten, Gather,
                 GatherElements, GatherNd, GlobalAveragePool, GridSample, If, ImageTokens,
                 IndexedRoiAlign, Interpolate, LayerNorm, Linear, Loop, MatMul, MaxPool, Mul,
                 NmsAcrossClasses, NonMaxSuppression, NonZero, Pad, Pool, Proposals, Quantize,
                 Range, Reduce, Reshape, ResizeNearest, RoiAlign, RoiLinear, ScaledAttention,
                 ScatterElements, ScatterNd, SelectBoxes, SelectQueries, ShapeOf, Slice, Softmax,
                 Split, Squeeze, Tile, TopK, Transpose, Unary, Unsqueeze, Where>;

template <class... Ops>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

const char* name_of(const Op& op);

/// The outputs' types. Not for an operator with subgraphs.
Types infer(const Op& op, Inputs inputs);
/// Whether those depend on that input's elements.
bool shapes_from(const Op& op, size_t input);
/// Whether the outputs depend on nothing of that input but its type.
bool reads_type_only(const Op& op, size_t input);

/// Empty for all but If and Loop.
std::span<const std::shared_ptr<const Graph>> subgraphs(const Op& op);

/// The activation that a layer with weights ends with, or null for any other operator.
Activation* fused_activation(Op& op);
const Activation* fused_activation(const Op& op);

/// Whether that input is a weight or a bias, which a backend may pack.
bool is_parameter(const Op& op, size_t input);

/// As the direct algorithm would do them; 0 where they are negligible.
double multiply_adds(const Op& op, const Types& inputs, const Types& outputs);

}  // namespace boxcar
