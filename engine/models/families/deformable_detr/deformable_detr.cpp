#include "engine/models/families/deformable_detr/deformable_detr.h"

#include <algorithm>

#include "engine/formats/text/json.h"
#include "engine/models/families/deformable_detr/encoder.h"
#include "engine/models/families/deformable_detr/heads.h"
#include "engine/models/parts/detr_trunk.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/sines.h"
#include "engine/models/settings/detr_config.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::deformable_detr {
namespace {

void read_config(const Datum& config, Checkpoint& checkpoint) {
  read_detr_config(config, DetrMaps::kAll, checkpoint);
  copy_setting(config, "with_box_refine", Datum::boolean(false), checkpoint);
  copy_setting(config, "two_stage", Datum::boolean(false), checkpoint);
  if (flag_or(config, "two_stage", false))
    copy_setting(config, "two_stage_num_proposals", Datum::number(300), checkpoint);
}

/// What the decoder starts from.
struct Queries {
  ValueId both;        ///< [N or 1, Q, 2 * C]: each one's position, and then its content.
  ValueId references;  ///< Points or boxes.
};

ValueId half_of(Layers& nn, ValueId both, int64_t index) {
  const auto list = [&](int64_t value) {
    return nn.graph.constant("model.queries", Tensor::list({value}));
  };
  const int64_t width = nn.graph.shape(both)[2] / 2;
  return nn.graph.node("model.queries", Slice{},
                       {both, list(index * width), list((index + 1) * width), list(2), list(1)});
}

Queries learned_queries(Layers& nn) {
  const ValueId both = embedding_table(nn, "model.query_position_embeddings");
  const ValueId logits = nn.linear("model.reference_points", half_of(nn, both, 0));
  return {both, nn.activate("model.reference_points", logits, Activation::kSigmoid)};
}

Queries proposed_queries(Layers& nn, SettingsReader& settings, const MapSequence& memory,
                         const std::string& classifier, const std::string& box_head) {
  const QuerySelection selection = {
      .projection = "model.enc_output",
      .norm = "model.enc_output_norm",
      .classifier = classifier,
      .queries = settings.integer("two_stage_num_proposals", 300, 1, kMostBoxes),
      .by_first_class = true};
  const ChosenCells cells = choose_cells(nn, memory, selection);
  const ValueId boxes = first_boxes(nn, box_head, cells, mlp(nn, box_head, cells.features));
  const ValueId sines = sine_embedding(nn, "model.pos_trans.sines", boxes,
                                       {{0, 1, 2, 3}, nn.graph.shape(memory.tokens)[2] / 2});
  return {nn.layer_norm("model.pos_trans_norm", nn.linear("model.pos_trans", sines)), boxes};
}

/// A setting that the weights can bear out. Fails if it is set against them.
void require_agreement(SettingsReader& settings, const std::string& key, bool in_weights,
                       const char* sign) {
  require(settings.with_defaults(Source::kFound).flag(key, in_weights) == in_weights, key, " is ",
          in_weights ? "false" : "true", ", but the weights ", in_weights ? "have " : "lack ", sign,
          "; use the config.json that was saved with them");
}

bool refines_boxes(Layers& nn, SettingsReader& settings, const Heads& heads, int layers) {
  const std::string key = "with_box_refine";
  const std::string first = heads.of_model(0);
  const std::string last = heads.of_model(layers - 1);
  if (heads.decoder_has_any() || (first == last && layers > 1)) {
    require_agreement(settings, key, heads.decoder_has_any(), "box heads in the decoder");
  } else if (!settings.has(key)) {
    // A file may have dropped the decoder's names. Without refinement, the layers share a head.
    const auto bias = [&](const std::string& head) {
      const ValueId id = nn.parameter(head + ".layers.2.bias", 1);
      return nn.graph.graph().values[id].constant;
    };
    require(std::ranges::equal(bias(first).values<const float>(), bias(last).values<const float>()),
            "its layers have box heads of their own, which may or may not refine the boxes; load "
            "the folder that has its config.json, or set with_box_refine");
  }
  return settings.with_defaults(Source::kFound).flag(key, false);
}

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  if (nn.weights.has_prefix("model.position_embedding.")) {
    fail(Code::kUnsupported,
         "this Deformable DETR has position_embedding_type \"learned\", and Boxcar builds \"sine\" "
         "only; export the model to ONNX (docs/onnx.md)");
  }
  const Backbone backbone = build_detr_backbone(nn, settings, inputs.images);
  info.architecture = "deformable_detr_" + backbone.name;
  check_architecture(settings, {"deformable_detr", info.architecture});
  read_processor(settings, Processor::kDeformableDetr, info.input);

  const int64_t channels = channels_of(nn.weights);
  const Activation activation = read_activation(settings, "activation_function");
  const auto [stages, memory] =
      encode(nn, inputs, backbone,
             {.heads = read_heads(settings, "encoder_attention_heads", channels),
              .activation = activation,
              .padded = info.input.pad_size.has_value()});

  const int layers = std::max(nn.weights.count("model.decoder.layers"), 1);
  const Heads classifiers(nn.weights, "class_embed");
  const Heads box_heads(nn.weights, "bbox_embed");
  const bool two_stage = nn.weights.has_prefix("model.enc_output.");
  require_agreement(settings, "two_stage", two_stage, "model.enc_output");
  if (two_stage) require_agreement(settings, "with_box_refine", true, "two stages, which need it");
  const bool refines = refines_boxes(nn, settings, box_heads, layers);
  auto [both, references] =
      two_stage ? proposed_queries(nn, settings, memory, classifiers.of_decoder(layers),
                                   box_heads.of_decoder(layers))
                : learned_queries(nn);

  const int heads = read_heads(settings, "decoder_attention_heads", channels);
  const DeformableLayer layer = {
      .heads = heads, .sampling = {.heads = heads}, .activation = activation};
  const ValueId positions = half_of(nn, both, 0);
  ValueId x = half_of(nn, both, 1);
  const auto moved = [&](const std::string& head, ValueId from) {
    if (nn.graph.shape(from)[2] == 2) from = as_boxes(nn, head, from);
    return refined_boxes(nn, head, from, mlp(nn, head, x));
  };
  for (int i = 0; i < layers; ++i) {
    if (refines && i > 0) references = moved(box_heads.of_decoder(i - 1), references);
    x = deformable_decoder_layer(nn, cat("model.decoder.layers.", i), layer, x, positions,
                                 references, memory);
  }
  const ValueId logits = nn.linear(classifiers.of_model(layers - 1), x);
  const ValueId boxes = moved(box_heads.of_model(layers - 1), references);
  classifiers.discard_rest(nn.weights);
  box_heads.discard_rest(nn.weights);

  Network network = select_queries(nn, settings, inputs, info, logits, boxes,
                                   {QueryEnding::Scores::kSigmoid, /*most=*/100});
  network.stages.features = stages;
  return network;
}

}  // namespace

Family family() {
  return {
      .name = "transformers' Deformable DETR",
      .evidence = {"model.encoder.layers.0.self_attn.sampling_offsets"},
      .weight_name = detr_weight_name,
      .settings = with_detr_keys({"with_box_refine", "two_stage", "two_stage_num_proposals"}),
      .build = build,
      .model_types = {"deformable_detr"},
      .processors = {Processor::kDeformableDetr, Processor::kConditionalDetr},
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::deformable_detr
