#include <array>

#include "engine/models/families/rt_detr/anchors.h"
#include "engine/models/families/rt_detr/decoder.h"
#include "engine/models/families/rt_detr/rt_detr.h"
#include "engine/models/parts/hgnet.h"
#include "engine/models/parts/hybrid_encoder.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/resnet_vd.h"

namespace boxcar::rt_detr {
namespace {

Backbone build_backbone(Layers& nn, SettingsReader& settings, ValueId images) {
  const std::string body = "model.backbone.model.";
  if (nn.weights.has_prefix(body + "embedder.stem1.")) return build_hgnet(nn, body, images);
  if (!nn.weights.has_prefix(body + "embedder.embedder.1.")) {
    fail(Code::kUnsupported,
         "its backbone is neither a ResNet-vd nor an HGNetV2, the two kinds that Boxcar builds "
         "for RT-DETR and D-FINE; export it to ONNX, and give Boxcar that file (docs/onnx.md)");
  }
  return build_resnet_vd(nn, body, images,
                         {.stride_in_layer1 = settings.flag("downsample_in_first_stage", false),
                          .stride_in_1x1 = settings.flag("downsample_in_bottleneck", false)});
}

/// The levels that have a transformer. Stock models have one, on the last.
std::vector<int> read_attended(const Weights& weights, SettingsReader& settings, int levels) {
  const int layers = weights.count("model.encoder.aifi.0.layers");
  expect_layers(settings, "encoder_layers", layers);
  if (layers == 0) return {};
  const Datum last = Datum::numbers({static_cast<double>(levels - 1)});
  return settings.read("encode_proj_layers", last, [&](const Datum& value) {
    const int count = weights.count("model.encoder.aifi");
    require(std::ssize(value.as_list()) == count, "the weights have transformers for ", count,
            " levels; list those, as the model was trained");
    std::vector<int> attended;
    attended.reserve(count);
    for (const Datum& level : value.as_list())
      attended.push_back(static_cast<int>(level.as_int(-levels, levels - 1) + levels) % levels);
    return attended;
  });
}

HybridEncoder read_encoder(const Weights& weights, SettingsReader& settings, int levels,
                           Origin origin) {
  HybridEncoder encoder;
  encoder.attended = read_attended(weights, settings, levels);
  encoder.activation = read_activation(settings, "activation_function", "silu");
  encoder.layer.heads = settings.integer("encoder_attention_heads", 8, 1, 1024);
  FeedForward& block = encoder.layer.feed_forward;
  block.first = "fc1";
  block.second = "fc2";
  block.activation = read_activation(settings, "encoder_activation_function", "gelu");
  block.norm_before = settings.flag("normalize_before", false);
  block.epsilon = read_layer_norm_epsilon(settings);
  block.adds_to_norm = origin == Origin::kTransformers;
  if (settings.flag("encoder_positions", true)) {
    encoder.positions = {
        .temperature = settings.read("positional_encoding_temperature", Datum::number(10000),
                                     [](const Datum& value) { return value.as_number(1, 1e12); }),
        .sides_exchanged = origin != Origin::kTransformers};
  }
  return encoder;
}

/// What the authors' configs and tools have, where the weights show which config it was.
void take_authors_defaults(Weights& weights, SettingsReader& settings, const Backbone& backbone,
                           int levels) {
  const std::string anchors = "model.decoder.anchors";
  if (weights.has(anchors) && !settings.has("fixed_size")) {
    std::vector<int> strides(std::max(levels, weights.count("model.decoder_input_proj")));
    const int finest = backbone.stages[backbone.stages.size() - levels].stride;
    for (size_t i = 0; i < strides.size(); ++i) strides[i] = finest << std::min<size_t>(i, 16);
    const std::optional<Size> size = size_of_anchors(weights.look_at(anchors, 3), strides);
    if (!size) {
      fail(Code::kInvalidArgument,
           "its anchors fit no image size; give its eval_spatial_size as --set "
           "'fixed_size={width: W, height: H}'");
    }
    settings.replace(
        "fixed_size",
        Datum::numbers({static_cast<double>(size->width), static_cast<double>(size->height)}),
        Source::kFound);
  }
  for (const char* spare : {"model.decoder.anchors", "model.decoder.valid_mask", "model.copies."})
    weights.discard(spare);

  // R50-m is the R50 with a narrower encoder, and predicts with the third of its six layers.
  if (backbone.name == "resnet50vd" && weights.has_prefix("model.encoder.fpn_blocks.0.conv3.") &&
      kind_of(weights) != Kind::kDFine && count_decoder_layers(weights) == 6) {
    settings.fall_back("eval_idx", Datum::number(2));
  }
  settings.with_defaults(Source::kFound)
      .fall_back("interpolation", Datum::string("pillow-bilinear"));
}

/// DEIM's RT-DETRv2 has a third layer in its head for positions. Its D-FINE has no such sign.
bool is_from_deim(const Weights& weights, SettingsReader& settings) {
  if (kind_of(weights) == Kind::kV1) return false;
  return settings
      .optional("architecture",
                [](const Datum& name) { return name.as_string().starts_with("deim"); })
      .value_or(weights.has_prefix("model.decoder.query_pos_head.layers.2."));
}

Network build_model(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                    DetectorInfo& info, Origin origin) {
  const bool is_authors = origin != Origin::kTransformers;
  const Kind kind = kind_of(nn.weights);
  const Backbone backbone = build_backbone(nn, settings, inputs.images);
  const std::string type =
      std::array{"rt_detr", "rt_detr_v2", "d_fine"}.at(static_cast<size_t>(kind));
  const bool is_deim = origin == Origin::kDeim;
  info.architecture = cat(is_deim ? "deim_" : "", type, '_', backbone.name);
  with_context(cat("the weights are those of ", info.architecture), [&] {
    check_architecture(settings, {is_deim ? "deim" : type, info.architecture});
  });
  info.takes_any_size = false;

  const int levels = std::max(nn.weights.count("model.encoder_input_proj"), 1);
  require(levels <= std::ssize(backbone.stages), "its encoder takes ", levels,
          " maps, but its backbone has ", backbone.stages.size(), " stages");
  if (is_authors) take_authors_defaults(nn.weights, settings, backbone, levels);
  read_processor(settings, Processor::kRtDetr, info.input);

  ValueIds maps(levels);
  for (int i = 0; i < levels; ++i) {
    const ValueId stage = backbone.stages[backbone.stages.size() - levels + i].value;
    maps[i] = nn.conv_norm(cat("model.encoder_input_proj.", i), stage, Activation::kNone);
  }
  maps = build_hybrid_encoder(nn, "model.encoder.", maps,
                              read_encoder(nn.weights, settings, levels, origin));
  const auto [logits, boxes] = decode(nn, settings, maps, origin);
  if (origin == Origin::kAuthors && kind == Kind::kDFine &&
      settings.is_assumed("decoder_activation_function")) {
    info.warnings.emplace_back(
        "the file does not say whether this is D-FINE or DEIM, which has the same weights; for "
        "DEIM, use --set architecture=deim");
  }

  // Their code keeps a column within the count of rows.
  const std::optional<Size> size = settings.size("fixed_size");
  if (is_authors && settings.choice("decoder_method", {"default", "discrete"}) == 1 &&
      !(size && size->width == size->height)) {
    fail(Code::kUnsupported,
         "decoder_method: the authors' discrete sampling is right only on a square image; give a "
         "square fixed_size");
  }
  // The authors' tools draw what scores above these.
  const double threshold = !is_authors ? 0.5 : kind == Kind::kDFine || is_deim ? 0.4 : 0.6;
  Network network =
      select_queries(nn, settings, inputs, info, logits, boxes,
                     {.scores = QueryEnding::Scores::kSigmoid, .threshold = threshold});
  network.stages.features = maps;
  return network;
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  return build_model(nn, settings, inputs, info, Origin::kTransformers);
}

Network build_as_authors(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                         DetectorInfo& info) {
  const Origin origin = is_from_deim(nn.weights, settings) ? Origin::kDeim : Origin::kAuthors;
  return build_model(nn, settings, inputs, info, origin);
}

}  // namespace boxcar::rt_detr
