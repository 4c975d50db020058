// detrex's DINO. Its weights take Deformable DETR's names, so that the two share their encoder.

#include <algorithm>
#include <array>
#include <utility>

#include "engine/models/families/deformable_detr/deformable_detr.h"
#include "engine/models/families/deformable_detr/encoder.h"
#include "engine/models/families/deformable_detr/heads.h"
#include "engine/models/parts/detr_trunk.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/resnet.h"
#include "engine/models/parts/sines.h"

namespace boxcar::deformable_detr {
namespace {

/// Of detrex's inverse_sigmoid.
constexpr float kLeastFraction = 1e-3F;

std::string weight_name(std::string name) {
  if (!name.starts_with("transformer.")) return name;
  const bool decodes = name.starts_with("transformer.decoder.");
  for (const auto& [from, to] : std::to_array<std::pair<std::string_view, std::string_view>>({
           {"transformer.", "model."},
           {".level_embeds", ".level_embed"},
           {".attentions.0.attn.", ".self_attn."},
           {".attentions.0.", ".self_attn."},
           {".attentions.1.", ".encoder_attn."},
           {".ffns.0.layers.0.0.", ".mlp.fc1."},
           {".ffns.0.layers.1.", ".mlp.fc2."},
           {".norms.0.", ".self_attn_layer_norm."},
           {".norms.1.", decodes ? ".encoder_attn_layer_norm." : ".final_layer_norm."},
           {".norms.2.", ".final_layer_norm."},
       })) {
    name = replaced(std::move(name), from, to);
  }
  return name;
}

/// Its neck has two lists where Deformable DETR has one.
void rename_neck(Weights& weights) {
  const int direct = weights.count("neck.convs");
  const int extra = weights.count("neck.extra_convs");
  weights.rename([&](std::string name) {
    for (int level = 0; level < direct + extra && name.starts_with("neck."); ++level) {
      const std::string module =
          level < direct ? cat("neck.convs.", level) : cat("neck.extra_convs.", level - direct);
      name =
          replaced(std::move(name), cat(module, ".conv."), cat("model.input_proj.", level, ".0."));
      name =
          replaced(std::move(name), cat(module, ".norm."), cat("model.input_proj.", level, ".1."));
    }
    return name;
  });
}

Backbone build_backbone(Layers& nn, SettingsReader& settings, ValueId images) {
  if (!nn.weights.has_prefix("backbone.res2.0.conv1.norm.")) {
    fail(Code::kUnsupported,
         "this DINO's backbone is not detectron2's ResNet, the one kind supported; train it on "
         "that, as the configs in dino-resnet do");
  }
  return build_resnet(nn, "backbone.", images,
                      {.stride_in_1x1 = settings.flag("downsample_in_bottleneck", false),
                       .names = ResNetNames::kDetectron2});
}

EncoderOptions read_encoder(SettingsReader& settings, int64_t channels, DetectorInfo& info) {
  const auto number = [&](const char* key, double fallback, double least, double most) {
    return settings.read(key, Datum::number(fallback),
                         [&](const Datum& value) { return value.as_number(least, most); });
  };
  const EncoderOptions options = {
      .heads = read_heads(settings, "encoder_attention_heads", channels),
      .temperature = number("position_temperature", 10000, 1e-3, 1e9),
      .offset = static_cast<float>(number("position_offset", -0.5, -1e3, 1e3))};
  if (settings.is_assumed("position_temperature")) {
    info.warnings.emplace_back(
        "no config.yaml says how this DINO encodes positions; for one from dino_r50_4scale_24ep, "
        "use --set position_temperature=20 --set position_offset=0");
  }
  return options;
}

void read_preprocessing(SettingsReader& settings, InputSpec& input) {
  input.framework = InputSpec::Framework::kDetectron2;
  input.size_divisible = 1;
  input.do_resize = settings.flag("do_resize", true);
  settings.fall_back("channel_order", Datum::string("rgb"));
  settings.fall_back("image_mean", Datum::numbers({123.675, 116.28, 103.53}));
  settings.fall_back("image_std", Datum::numbers({58.395, 57.12, 57.375}));
}

/// The decoder's first contents, if they are learned. Their count is then the count of queries.
std::optional<ValueId> learned_contents(Layers& nn, SettingsReader& settings) {
  if (!nn.weights.has_prefix("model.tgt_embed.")) return std::nullopt;
  const ValueId contents = embedding_table(nn, "model.tgt_embed");
  const auto count = static_cast<int>(nn.graph.shape(contents)[1]);
  const int stated = settings.with_defaults(Source::kFound)
                         .integer("two_stage_num_proposals", count, 1, kMostBoxes);
  require(stated == count, "two_stage_num_proposals is ", stated, ", but the weights have ", count,
          " queries; use the config.yaml that was saved with them");
  return contents;
}

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  // Only training reads it, to make noisy queries.
  if (!nn.weights.discard("label_enc.") || !nn.weights.has_prefix("model.decoder.norm.")) {
    fail(Code::kUnsupported,
         "these are the weights of a detrex model other than DINO, which Boxcar does not build; "
         "there is no export of it that Boxcar is known to serve");
  }
  const Backbone backbone = build_backbone(nn, settings, inputs.images);
  rename_neck(nn.weights);
  info.architecture =
      cat("dino_", backbone.name, '_', nn.weights.count("model.input_proj"), "scale");
  check_architecture(settings, {"dino", info.architecture});
  read_preprocessing(settings, info.input);
  const int64_t channels = channels_of(nn.weights);
  auto [stages, memory] = encode(nn, inputs, backbone, read_encoder(settings, channels, info));
  if (nn.weights.has_prefix("model.encoder.post_norm_layer."))
    memory.tokens = nn.layer_norm("model.encoder.post_norm_layer", memory.tokens);

  const int layers = std::max(nn.weights.count("model.decoder.layers"), 1);
  const Heads classifiers(nn.weights, "class_embed");
  const Heads box_heads(nn.weights, "bbox_embed");
  const std::optional<ValueId> contents = learned_contents(nn, settings);
  const ChosenCells cells =
      choose_cells(nn, memory,
                   {.projection = "model.enc_output",
                    .norm = "model.enc_output_norm",
                    .classifier = classifiers.of_decoder(layers),
                    .queries = settings.integer("two_stage_num_proposals", 900, 1, kMostBoxes)});
  const std::string proposer = box_heads.of_decoder(layers);
  ValueId boxes = first_boxes(nn, proposer, cells, mlp(nn, proposer, cells.features));
  const auto refine = [&](const std::string& head, ValueId from) {
    boxes = refined_boxes(nn, head, boxes, mlp(nn, head, from), kLeastFraction);
  };

  const int heads = read_heads(settings, "decoder_attention_heads", channels);
  const DeformableLayer layer = {.heads = heads, .sampling = {.heads = heads}};
  ValueId x = contents.value_or(cells.features);
  for (int i = 0; i < layers; ++i) {
    const std::string name = cat("model.decoder.layers.", i);
    if (i > 0) refine(box_heads.of_decoder(i - 1), x);
    const ValueId sines = sine_embedding(nn, name + ".sines", boxes, {{1, 0, 2, 3}, channels / 2});
    const ValueId positions = mlp(nn, "model.decoder.ref_point_head", sines);
    x = deformable_decoder_layer(nn, name, layer, x, positions, boxes, memory);
  }
  x = nn.layer_norm("model.decoder.norm", x);
  refine(box_heads.of_model(layers - 1), x);
  const ValueId logits = nn.linear(classifiers.of_model(layers - 1), x);
  classifiers.discard_rest(nn.weights);
  box_heads.discard_rest(nn.weights);

  Network network = select_queries(nn, settings, inputs, info, logits, boxes,
                                   {QueryEnding::Scores::kSigmoid, /*most=*/300});
  network.stages.features = std::move(stages);
  return network;
}

}  // namespace

Family dino_family() {
  return {
      .name = "detrex's DINO",
      .evidence = {"transformer.encoder.layers.0.attentions.0.sampling_offsets"},
      .weight_name = weight_name,
      .settings = {"do_resize", "downsample_in_bottleneck", "encoder_attention_heads",
                   "decoder_attention_heads", "position_temperature", "position_offset",
                   "two_stage_num_proposals"},
      .background_label = BackgroundLabel::kLeftOut,
      .build = build,
      .read_config_files = read_detrex_config,
  };
}

}  // namespace boxcar::deformable_detr
