#pragma once

#include <optional>
#include <string>

#include "engine/models/parts/layers.h"

// A transformer's layers, on sequences [N, L, C]. parts/query_detector.h has the two ends of a
// detector that is made of them.

namespace boxcar {

/// Before their projections.
struct AttentionInputs {
  ValueId queries;  ///< These alone may have a batch of one.
  ValueId keys;
  ValueId values;
  std::optional<ValueId> counts;  ///< i32 [N]: how many of each image's keys count.
};

/// Multi-head attention, from `name`'s q_proj, k_proj and v_proj, or from its in_proj_weight and
/// in_proj_bias, and then from its o_proj or out_proj.
ValueId attention(Layers& nn, const std::string& name, int heads, const AttentionInputs& inputs);

/// The names in these options follow the layer's own, such as "encoder.layers.0.".
struct FeedForward {
  std::string first = "mlp.fc1";
  std::string second = "mlp.fc2";
  std::string norm = "final_layer_norm";
  Activation activation = Activation::kRelu;
  bool norm_before = false;  ///< x + f(norm(x)), in place of norm(x + f(x)).
  float epsilon = 1e-5F;
  bool adds_to_norm = false;  ///< With `norm_before`: norm(x) + f(norm(x)).
};

/// Two linear layers, with their residual connection and their norm.
ValueId feed_forward(Layers& nn, const std::string& layer, ValueId x, const FeedForward& options);

struct EncoderLayer {
  int heads = 8;
  std::string attention = "self_attn";
  std::string attention_norm = "self_attn_layer_norm";
  FeedForward feed_forward;  ///< Its `norm_before` and `epsilon` hold for the attention too.
};

/// Self-attention and the feed-forward block. `positions`, [N or 1, L, C], are added to the queries
/// and the keys.
ValueId encoder_layer(Layers& nn, const std::string& layer, ValueId x, const EncoderLayer& options,
                      std::optional<ValueId> positions = {}, std::optional<ValueId> counts = {});

ValueId layer_norm(Layers& nn, const std::string& name, ValueId x, float epsilon);

/// The linear layers "name.layers.N", with `between` after all but the last. It may be applied
/// several times.
ValueId mlp(Layers& nn, const std::string& name, ValueId x, Activation between = Activation::kRelu);

/// A setting that names an activation as transformers does: relu, gelu, silu or swish.
Activation read_activation(SettingsReader& settings, const std::string& key,
                           const std::string& fallback = "relu");

}  // namespace boxcar
