#pragma once

#include <functional>
#include <vector>

#include "engine/graph/inference.h"

namespace boxcar {

/// What the passes need to know of the backend.
struct PassTarget {
  std::function<std::vector<Tensor>(const Op&, const std::vector<Tensor>&)> evaluate;
  /// Whether its Conv and Linear can end with this activation.
  std::function<bool(Activation)> fuses;
  Compute compute;
  // As the Backend's functions of these names.
  Precision factors = Precision::kF32;
  std::function<bool(const Conv&)> adds_after_activation = [](const Conv&) { return false; };
  bool skips_cells = false;
};

/// Runs the passes below in their order, and verifies the graph after each.
void optimize(Graph& graph, const PassTarget& target);

/// Drops every Node::live_cells, if the backend has no use for them or calibration must see all.
void forget_live_cells(Graph& graph, const PassTarget& target);

/// Computes the nodes whose inputs are all constant.
void fold_constants(Graph& graph, const PassTarget& target);

/// What the example inputs tell of each value. A subgraph has no example.
std::optional<std::vector<Known>> infer_at_example(const Graph& graph, const Compute& compute);

/// Records the types that an imported graph's example inputs lead to, and which of its sums are of
/// one shape.
void infer_example(Graph& graph, const PassTarget& target);

/// MatMul by a constant matrix -> Linear.
void find_linears(Graph& graph, const PassTarget& target);

/// x * sigmoid(x) -> Silu, and likewise HardSwish and Gelu.
void find_activations(Graph& graph, const PassTarget& target);

/// MatMul, perhaps a scale and a mask, Softmax, MatMul -> ScaledAttention. The last product may be
/// transposed, as in a YOLO.
void find_attention(Graph& graph, const PassTarget& target);

/// Expand, ScatterElements by those indices -> ScatterElements, which broadcasts them itself.
void skip_index_expansion(Graph& graph, const PassTarget& target);

/// A layer, Mul by a constant for each channel -> scaled weights.
void fold_scale(Graph& graph, const PassTarget& target);

/// Conv or ConvTranspose, BatchNorm -> scaled weights.
void fold_batch_norm(Graph& graph, const PassTarget& target);

/// A layer, Add of a constant for each channel -> another bias.
void fuse_bias(Graph& graph, const PassTarget& target);

/// Conv or Linear, Add -> a residual input; a ResizeNearest of the other term goes in too.
void fuse_residual(Graph& graph, const PassTarget& target);

/// A layer, Activate -> one node.
void fuse_activation(Graph& graph, const PassTarget& target);

/// For a backend that has it: Conv with an activation, Add -> a residual that is added last.
void fuse_last_sum(Graph& graph, const PassTarget& target);

/// A shallow 1x1 Conv, a depthwise Conv -> ExpandedDepthwise.
void fuse_expansion(Graph& graph, const PassTarget& target);

/// A GridSample for each level, Concat, Mul, a sum, Transpose -> DeformableAttention. It follows
/// the fusions of layers, so those are the same with it and without, and a calibration fits both.
void find_deformable_attention(Graph& graph, const PassTarget& target);

/// Carries out the graph's Quantization: rounds its layers' weights, corrects their biases, and for
/// an int8 backend puts Quantize nodes around them.
void quantize_layers(Graph& graph, const PassTarget& target);

/// For an int8 backend: marks the values that are stored as codes, and has the node before a
/// Quantize write those itself.
void fuse_quantize(Graph& graph, const PassTarget& target);

/// For other backends: Quantize -> Div, Round, Max, Min, Mul.
void spell_out_quantize(Graph& graph, const PassTarget& target);

/// RoiAlign, a Conv that covers each region -> RoiLinear.
void fuse_roi_linear(Graph& graph, const PassTarget& target);

/// A map enlarged to the nearest, Concat, a 1x1 Conv -> that map's share of the Conv at its own
/// size, as a residual.
void convolve_before_enlarging(Graph& graph, const PassTarget& target);

/// Hands a node's live cells on to the layers that work for it alone.
void spread_live_cells(Graph& graph, const PassTarget& target);

/// Removes the nodes that no output depends on, and lets unused constants go.
void remove_dead_nodes(Graph& graph);

}  // namespace boxcar
