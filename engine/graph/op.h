#pragma once

#include <variant>

#include "engine/graph/ops/detection.h"
#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/normalization.h"
#include "engine/graph/ops/spatial.h"
#include "engine/graph/ops/transformer.h"
#include "engine/graph/ops/weighted.h"

namespace boxcar {

/// Every operator. Backends visit this, so one that lacks a kernel does not compile.
using Op = std::variant<Activate, Add, Attention, BatchedNms, BatchNorm, Conv, DecodeBoxes,
                        ExpandedDepthwise, Flatten, GlobalAveragePool, ImageTokens, LayerNorm,
                        Linear, MaxPool, Mul, NmsAcrossClasses, Proposals, ResizeNearest, RoiAlign,
                        RoiLinear, SelectQueries, Softmax>;

const char* name_of(const Op& op);
Types infer(const Op& op, const Types& inputs);

/// The activation that a layer with weights ends with, or null for any other operator.
Activation* fused_activation(Op& op);
const Activation* fused_activation(const Op& op);

/// Whether that input is a weight or a bias, which a backend may pack.
bool is_parameter(const Op& op, size_t input);

/// As the direct algorithm would do them; 0 where they are negligible.
double multiply_adds(const Op& op, const Types& inputs, const Types& outputs);

}  // namespace boxcar
