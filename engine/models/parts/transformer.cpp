#include "engine/models/parts/transformer.h"

#include <array>

namespace boxcar {
namespace {

/// One third of the rows of a projection that torch.nn.MultiheadAttention keeps in one piece.
ValueId third(Layers& nn, const std::string& name, const Tensor& whole, int64_t index) {
  Shape shape = whole.shape();
  shape[0] /= 3;
  const int64_t count = element_count(shape);
  const auto values = whole.values<const float>().subspan(index * count, count);
  return nn.graph.constant(name, Tensor::floats(shape, std::vector(values.begin(), values.end())));
}

void project(Layers& nn, const std::string& name, ValueIds& operands) {
  constexpr std::array kParts = {".q_proj", ".k_proj", ".v_proj"};
  if (!nn.weights.has(name + ".in_proj_weight")) {
    for (int i = 0; i < 3; ++i) operands[i] = nn.linear(name + kParts[i], operands[i]);
    return;
  }
  const Tensor weight = nn.weights.take(name + ".in_proj_weight", 2);
  const Tensor bias = nn.weights.take(name + ".in_proj_bias", 1);
  require(weight.dim(0) % 3 == 0 && bias.dim(0) == weight.dim(0), name,
          "'s in_proj_weight and in_proj_bias do not hold three projections; save the model again");
  for (int i = 0; i < 3; ++i) {
    const std::string part = name + kParts[i];
    operands[i] = nn.graph.node(
        part, Linear{},
        {operands[i], third(nn, part + ".weight", weight, i), third(nn, part + ".bias", bias, i)});
  }
}

}  // namespace

ValueId attention(Layers& nn, const std::string& name, int heads, const AttentionInputs& inputs) {
  ValueIds operands = {inputs.queries, inputs.keys, inputs.values};
  project(nn, name, operands);
  if (inputs.counts) operands.push_back(*inputs.counts);
  const ValueId mixed = nn.graph.node(name, Attention{heads}, operands);
  return nn.linear(name + (nn.has(name + ".out_proj.weight") ? ".out_proj" : ".o_proj"), mixed);
}

ValueId layer_norm(Layers& nn, const std::string& name, ValueId x, float epsilon) {
  return nn.graph.node(name, LayerNorm{epsilon},
                       {x, nn.parameter(name + ".weight", 1), nn.parameter(name + ".bias", 1)});
}

ValueId feed_forward(Layers& nn, const std::string& layer, ValueId x, const FeedForward& options) {
  const auto norm = [&](ValueId y) {
    return layer_norm(nn, layer + options.norm, y, options.epsilon);
  };
  const ValueId input = options.norm_before ? norm(x) : x;
  ValueId y = nn.linear(layer + options.first, input);
  y = nn.linear(layer + options.second, nn.activate(layer + "mlp", y, options.activation));
  y = nn.add(layer + "add", y, options.adds_to_norm ? input : x);
  return options.norm_before ? y : norm(y);
}

ValueId encoder_layer(Layers& nn, const std::string& layer, ValueId x, const EncoderLayer& options,
                      std::optional<ValueId> positions, std::optional<ValueId> counts) {
  const FeedForward& block = options.feed_forward;
  const auto norm = [&](ValueId y) {
    return layer_norm(nn, layer + options.attention_norm, y, block.epsilon);
  };
  const ValueId values = block.norm_before ? norm(x) : x;
  // Images that have counts of their own have positions of their own too.
  const Add sum{.same_shape = counts.has_value()};
  const ValueId placed =
      positions ? nn.graph.node(layer + "positions", sum, {values, *positions}) : values;
  const ValueId mixed =
      attention(nn, layer + options.attention, options.heads, {placed, placed, values, counts});
  x = nn.add(layer + "add", mixed, x);
  return feed_forward(nn, layer, block.norm_before ? x : norm(x), block);
}

ValueId mlp(Layers& nn, const std::string& name, ValueId x, Activation between) {
  for (int i = 0;; ++i) {
    const std::string layer = cat(name, ".layers.", i);
    x = nn.linear(layer, x);
    const std::string next = cat(name, ".layers.", i + 1);
    if (!nn.has(next + ".weight") && !nn.has(next + ".bias")) return x;
    x = nn.activate(layer, x, between);
  }
}

Activation read_activation(SettingsReader& settings, const std::string& key,
                           const std::string& fallback) {
  constexpr std::array kActivations = {Activation::kRelu, Activation::kGelu, Activation::kSilu,
                                       Activation::kSilu};
  return kActivations[settings.read(key, Datum::string(fallback), [](const Datum& value) {
    return parse_choice(value, {"relu", "gelu", "silu", "swish"});
  })];
}

}  // namespace boxcar
