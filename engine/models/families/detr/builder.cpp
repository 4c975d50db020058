#include <algorithm>

#include "engine/models/families/detr/detr.h"
#include "engine/models/parts/detr_trunk.h"
#include "engine/models/parts/query_detector.h"

namespace boxcar::detr {
namespace {

// The queries are the same for every image until they first look at one, so up to there they have
// a batch of one, and fold into a constant.
ValueId decode(Layers& nn, const DetrMemory& memory, int heads, const FeedForward& block,
               bool norm_each_layer) {
  const ValueId queries = embedding_table(nn, "model.query_position_embeddings");
  const ValueId keys = nn.add("model.decoder.positions", memory.tokens, memory.positions);

  ValueId x = nn.graph.constant("model.decoder.start", Tensor::zeros(nn.graph.shape(queries)));
  const int layers = std::max(nn.weights.count("model.decoder.layers"), 1);
  for (int i = 0; i < layers; ++i) {
    const std::string layer = cat("model.decoder.layers.", i, '.');
    const auto placed = [&](ValueId y) {
      return nn.graph.node(layer + "positions", Add{}, {y, queries});
    };
    const auto before = [&](const char* norm, ValueId y) {
      return block.norm_before ? nn.layer_norm(layer + norm, y) : y;
    };
    const auto after = [&](const char* norm, ValueId y) {
      return block.norm_before ? y : nn.layer_norm(layer + norm, y);
    };
    const ValueId values = before("self_attn_layer_norm", x);
    const ValueId asking = placed(values);
    ValueId mixed = attention(nn, layer + "self_attn", heads, {asking, asking, values});
    x = after("self_attn_layer_norm", nn.add(layer + "add", mixed, x));
    mixed = attention(
        nn, layer + "encoder_attn", heads,
        {placed(before("encoder_attn_layer_norm", x)), keys, memory.tokens, memory.counts});
    x = nn.graph.node(layer + "add", Add{.same_shape = i > 0}, {mixed, x});
    x = feed_forward(nn, layer, after("encoder_attn_layer_norm", x), block);
    if (norm_each_layer) x = nn.layer_norm("model.decoder.layernorm", x);
  }
  return nn.layer_norm("model.decoder.layernorm", x);
}

}  // namespace

bool has_norms_before(const Weights& weights, SettingsReader& settings) {
  const bool before = weights.has_prefix("model.encoder.layernorm.");
  require(!settings.has("pre_norm") || settings.flag("pre_norm", before) == before,
          "pre_norm: the config or the setting describes ", before ? "DETR" : "a Table Transformer",
          ", but the weights' encoder ends with ",
          before ? "a norm, as a Table Transformer's does" : "no norm, as DETR's does",
          "; use the config that was saved with these weights");
  return before;
}

Network build_head(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                   DetectorInfo& info, const Backbone& backbone, bool norm_each_layer) {
  const FeedForward block = {.activation = read_activation(settings, "activation_function"),
                             .norm_before = has_norms_before(nn.weights, settings)};
  const ValueId map = backbone.stages.back().value;
  const DetrMemory memory = encode_image(nn, settings, inputs, map, block);
  const int heads =
      read_heads(settings, "decoder_attention_heads", nn.graph.shape(memory.tokens)[2]);
  const ValueId x = decode(nn, memory, heads, block, norm_each_layer);

  const ValueId logits = nn.linear("class_labels_classifier", x);
  const ValueId boxes =
      nn.activate("bbox_predictor.layers.2", mlp(nn, "bbox_predictor", x), Activation::kSigmoid);
  Network network = select_queries(nn, settings, inputs, info, logits, boxes, {});
  network.stages.features = {map};
  return network;
}

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  if (nn.weights.has_prefix("mask_head.")) {
    fail(Code::kUnsupported,
         "this is a variant of DETR (it has mask_head.*); only transformers' "
         "DetrForObjectDetection is supported");
  }
  const Backbone backbone = build_detr_backbone(nn, settings, inputs.images);
  if (has_norms_before(nn.weights, settings)) {
    info.architecture = "table_transformer_" + backbone.name;
    check_architecture(settings, {"table-transformer", "table_transformer", info.architecture});
  } else {
    info.architecture = "detr_" + backbone.name;
    check_architecture(settings, {"detr", info.architecture});
  }
  read_processor(settings, Processor::kDetr, info.input);
  // With this on, transformers feeds each layer the normalised output of the last.
  return build_head(nn, settings, inputs, info, backbone, settings.flag("auxiliary_loss", false));
}

}  // namespace boxcar::detr
