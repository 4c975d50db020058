#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

ValueId times(NodeImport& node, ValueId x, float factor) {
  return factor == 1 ? x : node.add(Mul{}, {x, node.scalar(factor)});
}

ValueIds gemm(NodeImport& node) {
  const auto turned = [&](size_t input, bool turn) {
    return turn ? node.add(Transpose{}, {node.input(input)}) : node.input(input);
  };
  const ValueId x = turned(0, node.flag("transA"));
  const ValueId weight = turned(1, !node.flag("transB"));
  const ValueId zeros = node.filled(node.shape_of(weight, 0, 1), 0);
  const ValueId y = times(node, node.add(Linear{}, {x, weight, zeros}), node.real("alpha", 1));
  if (!node.has_input(2)) return {y};
  return node.add(Add{}, {y, times(node, node.input(2), node.real("beta", 1))}, 1);
}

ValueIds softmax(NodeImport& node) {
  const ValueId x = node.input(0);
  const int64_t axis = node.integer("axis", node.opset() < 13 ? 1 : -1);
  if (node.opset() >= 13 || axis == -1) return node.add(Softmax{axis}, {x}, 1);
  // Before opset 13, it is over all the axes from that one on.
  return {node.reshaped_like(node.add(Softmax{}, {node.add(Flatten{axis}, {x})}), x)};
}

ValueIds batch_norm(NodeImport& node) {
  node.support_only(!node.flag("training_mode") && !node.wants_output(1), "training_mode");
  return direct(5, BatchNorm{node.real("epsilon", 1e-5F)})(node);
}

ValueIds layer_norm(NodeImport& node) {
  const ValueId x = node.input(0);
  const ValueId scale = node.input(1);
  const ValueId bias = node.has_input(2) ? node.input(2) : node.filled(node.shape_of(scale), 0);
  const LayerNorm op{node.real("epsilon", 1e-5F)};
  const int64_t axis = node.integer("axis", -1);
  const ValueId rows = node.add(Flatten{axis}, {x});
  const auto flat = [&](ValueId id) { return node.reshaped(id, {-1}); };
  const ValueId y = axis == -1
                        ? node.add(op, {x, flat(scale), flat(bias)})
                        : node.reshaped_like(node.add(op, {rows, flat(scale), flat(bias)}), x);
  if (node.output_count() == 1) return {y};

  const auto mean_of = [&](ValueId id) {
    return node.add(Reduce{Reduce::Kind::kMean}, {id, node.list({1})});
  };
  const ValueId mean = mean_of(rows);
  const ValueId centred = node.add(Binary::Kind::kSub, rows, mean);
  const ValueId variance = mean_of(node.add(Mul{}, {centred, centred}));
  const ValueId deviation =
      node.add(Unary::Kind::kSqrt, node.add(Add{}, {variance, node.scalar(op.epsilon)}));
  const ValueId ones = node.add(Binary::Kind::kMin, node.shape_of(x, axis), node.list({1}));
  const ValueId shape = node.add(Concat{}, {node.shape_of(x, 0, axis), ones});
  return {y, node.add(Reshape{}, {mean, shape}),
          node.add(Reshape{}, {node.add(Unary::Kind::kReciprocal, deviation), shape})};
}

/// Normalises each group of each image, and scales each channel. 0 groups is one for each channel.
ValueIds group_norm(NodeImport& node, int64_t groups) {
  const ValueId x = node.input(0);
  const ValueId rows = node.reshaped(x, {0, groups, -1});
  const ValueId length = node.shape_of(rows, 2);
  ValueId y = node.add(LayerNorm{node.real("epsilon", 1e-5F)},
                       {rows, node.filled(length, 1), node.filled(length, 0)});
  // Before opset 21, GroupNormalization has a scale for each group.
  if (node.opset() >= 21) y = node.reshaped(node.reshaped_like(y, x), {0, 0, -1});
  y = node.add(Mul{}, {y, node.reshaped(node.input(1), {-1, 1})});
  y = node.add(Add{}, {y, node.reshaped(node.input(2), {-1, 1})});
  return {node.reshaped_like(y, x)};
}

ValueIds attention(NodeImport& node) {
  node.support_only(!node.flag("is_causal"), "is_causal");
  node.support_only(node.real("softcap", 0) == 0, "softcap");
  node.support_only(!node.has("left_window_size") && !node.has("right_window_size"), "a window");
  node.support_only(node.input_count() <= 4 && node.output_count() == 1,
                    "a cache or further outputs");
  const int64_t heads = node.integer("q_num_heads", 0);
  node.support_only(node.integer("kv_num_heads", 0) == heads, "grouped queries");
  const ScaledAttention op{node.real("scale", 0)};
  node.support_only(!node.has("scale") || op.scale > 0, "a scale that is not positive");

  const Transpose swap_heads{{0, 2, 1, 3}};
  ValueIds inputs;
  for (size_t i = 0; i < 3; ++i) {
    const ValueId x = node.input(i);
    inputs.push_back(heads > 0 ? node.add(swap_heads, {node.reshaped(x, {0, 0, heads, -1})}) : x);
  }
  inputs[1] = node.add(Transpose{{0, 1, 3, 2}}, {inputs[1]});
  if (node.has_input(3)) inputs.push_back(node.input(3));
  const ValueId y = node.add(op, inputs);
  return {heads > 0 ? node.reshaped(node.add(swap_heads, {y}), {0, 0, -1}) : y};
}

ValueIds dropout(NodeImport& node) {
  if (node.has_input(2)) {
    const Tensor training = node.constant_of(node.input(2));
    node.support_only(training.defined() && number_of(training) == 0, "training_mode");
  }
  const ValueId all = node.filled(node.shape_of(node.input(0)), 1);
  return {node.input(0), node.add(Cast{DType::kBool}, {all})};
}

}  // namespace

Lowerings layer_lowerings() {
  return {
      {"Attention", attention},
      {"BatchNormalization", batch_norm},
      {"ConvTranspose", lower_conv_transpose},
      {"Dropout", dropout},
      {"Einsum", lower_einsum},
      {"Gemm", gemm},
      {"GroupNormalization",
       [](NodeImport& node) { return group_norm(node, node.integer("num_groups", 1)); }},
      {"InstanceNormalization", [](NodeImport& node) { return group_norm(node, 0); }},
      {"LayerNormalization", layer_norm},
      {"MatMul", direct(2, MatMul{})},
      {"Softmax", softmax},
  };
}

}  // namespace boxcar
