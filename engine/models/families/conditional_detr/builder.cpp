#include <algorithm>

#include "engine/models/families/conditional_detr/conditional_detr.h"
#include "engine/models/parts/deformable_decoder.h"
#include "engine/models/parts/detr_trunk.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/sines.h"

namespace boxcar::conditional_detr {
namespace {

/// As in DETR, the queries have a batch of one until they first look at an image.
class Decoder {
 public:
  Decoder(Layers& nn, const DetrMemory& memory, int heads)
      : nn_(nn),
        memory_(memory),
        heads_(heads),
        queries_(embedding_table(nn, "model.query_position_embeddings")),
        points_(nn.activate("model.decoder.ref_point_head",
                            mlp(nn, "model.decoder.ref_point_head", queries_),
                            Activation::kSigmoid)) {}

  /// [1, Q, 2]: where each query looks.
  ValueId points() const { return points_; }

  ValueId run(const FeedForward& block, bool norm_each_layer) {
    const Shape shape = nn_.graph.shape(queries_);
    const ValueId sines =
        sine_embedding(nn_, "model.decoder.sines", points_, {{1, 0}, shape[2] / 2});
    ValueId x = nn_.graph.constant("model.decoder.start", Tensor::zeros(shape));
    const int layers = std::max(nn_.weights.count("model.decoder.layers"), 1);
    for (int i = 0; i < layers; ++i) {
      const std::string layer = cat("model.decoder.layers.", i, '.');
      const ValueId places =
          i == 0 ? sines
                 : nn_.graph.node(layer + "scale", Mul{},
                                  {mlp(nn_, "model.decoder.query_scale", x), sines});
      x = nn_.add(layer + "add", self_attention(layer + "self_attn", x), x);
      x = nn_.layer_norm(layer + "self_attn_layer_norm", x);
      const ValueId mixed = cross_attention(layer + "encoder_attn", x, places, i == 0);
      x = nn_.graph.node(layer + "add", Add{.same_shape = i > 0}, {mixed, x});
      x = feed_forward(nn_, layer, nn_.layer_norm(layer + "encoder_attn_layer_norm", x), block);
      if (norm_each_layer) x = nn_.layer_norm("model.decoder.layernorm", x);
    }
    nn_.weights.discard("model.decoder.query_scale.");  // A decoder of one layer has no use for it.
    return nn_.layer_norm("model.decoder.layernorm", x);
  }

 private:
  /// `side` is a module's name and its ".q" or ".k".
  ValueId with_queries(const std::string& side, ValueId x) {
    return nn_.graph.node(
        side, Add{},
        {nn_.linear(side + "_content_proj", x), nn_.linear(side + "_pos_proj", queries_)});
  }

  ValueId self_attention(const std::string& name, ValueId x) {
    const ValueIds operands = {with_queries(name + ".q", x), with_queries(name + ".k", x),
                               nn_.linear(name + ".v_proj", x)};
    return nn_.linear(name + ".o_proj", nn_.graph.node(name, Attention{heads_}, operands));
  }

  /// Each head compares contents and places side by side, so its queries and keys are twice as wide
  /// as its values. Attention takes one width, so the values go in twice, and half comes back.
  ValueId cross_attention(const std::string& name, ValueId x, ValueId places, bool is_first) {
    const auto list = [&](const Shape& values) {
      return nn_.graph.constant(name, Tensor::list(values));
    };
    const auto reshaped = [&](ValueId y, const Shape& shape) {
      return nn_.graph.node(name, Reshape{}, {y, list(shape)});
    };
    const auto paired = [&](ValueId a, ValueId b) {
      const ValueIds halves = {reshaped(a, {0, 0, heads_, -1}), reshaped(b, {0, 0, heads_, -1})};
      return reshaped(nn_.graph.node(name, Concat{3}, halves), {0, 0, -1});
    };
    const ValueId contents =
        is_first ? with_queries(name + ".q", x) : nn_.linear(name + ".q_content_proj", x);
    const ValueId key_places = nn_.linear(name + ".k_pos_proj", memory_.positions);
    ValueId keys = nn_.linear(name + ".k_content_proj", memory_.tokens);
    if (is_first) keys = nn_.add(name + ".k", keys, key_places);
    const ValueId values = nn_.linear(name + ".v_proj", memory_.tokens);

    const ValueIds operands = {paired(contents, nn_.linear(name + ".q_pos_sine_proj", places)),
                               paired(keys, key_places), paired(values, values), memory_.counts};
    ValueId mixed = reshaped(nn_.graph.node(name, Attention{heads_}, operands), {0, 0, heads_, -1});
    const int64_t width = nn_.graph.shape(values)[2] / heads_;
    mixed = nn_.graph.node(name, Slice{}, {mixed, list({0}), list({width}), list({3}), list({})});
    return nn_.linear(name + ".o_proj", reshaped(mixed, {0, 0, -1}));
  }

  Layers& nn_;
  DetrMemory memory_;
  int heads_;
  ValueId queries_;
  ValueId points_;
};

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const Backbone backbone = build_detr_backbone(nn, settings, inputs.images);
  info.architecture = "conditional_detr_" + backbone.name;
  check_architecture(settings, {"conditional_detr", info.architecture});
  read_processor(settings, Processor::kConditionalDetr, info.input);

  const FeedForward block = {.activation = read_activation(settings, "activation_function")};
  const ValueId map = backbone.stages.back().value;
  const DetrMemory memory = encode_image(nn, settings, inputs, map, block);
  Decoder decoder(
      nn, memory,
      read_heads(settings, "decoder_attention_heads", nn.graph.shape(memory.tokens)[2]));
  // With this on, transformers feeds each layer the normalised output of the last.
  const ValueId x = decoder.run(block, settings.flag("auxiliary_loss", false));

  const ValueId logits = nn.linear("class_labels_classifier", x);
  const ValueId boxes =
      refined_boxes(nn, "bbox_predictor", as_boxes(nn, "bbox_predictor", decoder.points()),
                    mlp(nn, "bbox_predictor", x));
  Network network = select_queries(nn, settings, inputs, info, logits, boxes,
                                   {QueryEnding::Scores::kSigmoid, /*most=*/100});
  network.stages.features = {map};
  return network;
}

}  // namespace boxcar::conditional_detr
