#include "engine/models/families/rt_detr/decoder.h"

#include <algorithm>
#include <cmath>

#include "engine/models/parts/transformer.h"

namespace boxcar::rt_detr {
namespace {

constexpr const char* kLayers = "model.decoder.layers";
constexpr const char* kPointShares = "model.decoder.layers.0.encoder_attn.num_points_scale";
constexpr int kMostPoints = 1024;

/// Each level's points, from the buffer that has 1 / n for each of a level's n.
std::vector<int> points_in(const Tensor& buffer) {
  const auto shares = buffer.values<const float>();
  std::vector<int> points;
  for (size_t i = 0; i < shares.size(); i += points.back()) {
    const float count = std::round(1 / shares[i]);
    require(count >= 1 && count <= static_cast<float>(shares.size() - i),
            "the buffer num_points_scale is damaged; try another checkpoint");
    points.push_back(static_cast<int>(count));
  }
  return points;
}

Sampling read_sampling(const Weights& weights, SettingsReader& settings, size_t levels) {
  Sampling sampling;
  if (weights.has(kPointShares)) {
    const Tensor shares = weights.look_at(kPointShares, 1);
    sampling.points = points_in(shares);
    levels = sampling.points.size();
    const int64_t places =
        weights.shape(cat(kLayers, ".0.encoder_attn.attention_weights.weight"), 2)[0];
    const int64_t heads = places / shares.dim(0);
    settings.with_defaults(Source::kFound)
        .fall_back("decoder_attention_heads", Datum::number(static_cast<double>(heads)));
  }
  settings.optional("decoder_n_points", [&](const Datum& value) {
    const std::vector<Datum> items = value.is_list() ? value.as_list() : std::vector(levels, value);
    std::vector<int> points(items.size());
    std::ranges::transform(items, points.begin(), [](const Datum& item) {
      return static_cast<int>(item.as_int(1, kMostPoints));
    });
    require(sampling.points.empty() ? points.size() == levels : points == sampling.points,
            "the weights do not have the points ", value.to_string(),
            "; use the config that they were trained with");
    return sampling.points = points;
  });
  sampling.heads = settings.integer("decoder_attention_heads", 8, 1, 1024);
  // Only those with the buffer have a choice.
  SettingsReader choices =
      weights.has(kPointShares) ? settings : settings.with_defaults(Source::kFound);
  sampling.discrete = choices.choice("decoder_method", {"default", "discrete"}) == 1;
  sampling.offset_scale =
      choices.read("decoder_offset_scale", Datum::number(0.5),
                   [](const Datum& value) { return static_cast<float>(value.as_number(0, 1e3)); });
  return sampling;
}

/// D-FINE has no projection for a level that is as wide as its decoder already.
ValueIds project(Layers& nn, const ValueIds& maps, size_t levels, bool chained, bool may_skip) {
  ValueIds all;
  all.reserve(levels);
  for (size_t i = 0; i < levels; ++i) {
    const bool is_extra = i >= maps.size();
    const std::string name = cat("model.decoder_input_proj.", i);
    ValueId x = !is_extra ? maps[i] : chained && i > maps.size() ? all.back() : maps.back();
    if (!may_skip || nn.weights.has_prefix(name + "."))
      x = nn.conv_norm(name, x, Activation::kNone, {.stride = is_extra ? 2 : 1});
    all.push_back(x);
  }
  return all;
}

/// transformers ties the heads under two names, and a file has either or both.
std::string heads_prefix(const Weights& weights) {
  return weights.has_prefix("model.decoder.class_embed.") || !weights.has_prefix("class_embed.")
             ? "model.decoder."
             : "";
}

}  // namespace

Kind kind_of(const Weights& weights) {
  if (weights.has_prefix("model.decoder.pre_bbox_head.")) return Kind::kDFine;
  return weights.has(kPointShares) ? Kind::kV2 : Kind::kV1;
}

int count_decoder_layers(const Weights& weights) {
  // transformers' D-FINE has more layers than heads if it predicts before its last.
  return std::max(weights.count(heads_prefix(weights) + "class_embed"), 1);
}

float read_layer_norm_epsilon(SettingsReader& settings) {
  return settings.fraction("layer_norm_eps", 1e-5);
}

void expect_layers(SettingsReader& settings, const std::string& key, int count) {
  settings.optional(key, [&](const Datum& value) {
    require(value.as_int(0, 1 << 16) == count, "the weights have ", count, ", not ",
            value.as_string(), "; use the config that they were trained with");
    return count;
  });
}

Queries decode(Layers& nn, SettingsReader& settings, const ValueIds& maps, Origin origin) {
  Weights& weights = nn.weights;
  const bool chained = origin != Origin::kTransformers;
  const bool is_deim = origin == Origin::kDeim;
  const bool is_d_fine = kind_of(weights) == Kind::kDFine;
  const int layers = count_decoder_layers(weights);
  expect_layers(settings, "decoder_layers", layers);
  const int last = (settings.integer("eval_idx", -1, -layers, layers - 1) + layers) % layers;
  const std::string heads = heads_prefix(weights);
  const float epsilon = read_layer_norm_epsilon(settings);
  size_t levels = std::max<size_t>(maps.size(), weights.count("model.decoder_input_proj"));

  RefiningDecoder decoder{.selection = {.projection = "model.enc_output.0",
                                        .norm = "model.enc_output.1",
                                        .classifier = "model.enc_score_head",
                                        .epsilon = epsilon},
                          .first_box_head = "model.enc_bbox_head",
                          .position_head = "model.decoder.query_pos_head",
                          .layer = {.expand = "fc1", .contract = "fc2", .epsilon = epsilon},
                          .classifier = cat(heads, "class_embed.", last)};
  decoder.layer.sampling = read_sampling(weights, settings, levels);
  decoder.layer.activation =
      read_activation(settings, "decoder_activation_function", is_deim ? "silu" : "relu");
  if (is_deim) decoder.head_activation = decoder.layer.activation;
  if (weights.has("model.weight_embedding.weight")) {
    decoder.learned_queries = "model.weight_embedding";
    const int64_t learned = weights.shape("model.weight_embedding.weight", 2)[0];
    settings.with_defaults(Source::kFound)
        .fall_back("num_queries", Datum::number(static_cast<double>(learned)));
  }
  decoder.selection.queries = settings.integer("num_queries", 300, 1, kMostBoxes);
  decoder.layer.heads = decoder.layer.sampling.heads;
  decoder.steps.reserve(last + 1);
  for (int i = 0; i <= last; ++i)
    decoder.steps.push_back({cat(kLayers, '.', i), cat(heads, "bbox_embed.", i)});
  if (is_d_fine) {
    decoder.layer.gate = "gateway.gate";
    decoder.layer.cross_norm = "gateway.norm";
    decoder.layer.sampling.projects = false;
    levels = std::max(levels, decoder.layer.sampling.points.size());
  }

  const MapSequence memory =
      join_maps(nn, "model.decoder.memory", project(nn, maps, levels, chained, is_d_fine));
  const Queries result =
      is_d_fine ? refine_distributions(nn, decoder, memory, cat("model.decoder.lqe_layers.", last))
                : refine_queries(nn, decoder, memory);

  // What only training reads.
  for (int i = weights.count(kLayers) - 1; i >= 0; --i)
    weights.discard(cat(kLayers, '.', i, i > last ? "." : ".encoder_attn.num_points_scale"));
  for (const char* spare : {"class_embed.", "bbox_embed.", "model.decoder.class_embed.",
                            "model.decoder.lqe_layers.", "model.denoising_class_embed."}) {
    weights.discard(spare);
  }
  for (int i = last + 1; i < layers; ++i) weights.discard(cat(heads, "bbox_embed.", i, '.'));
  return result;
}

}  // namespace boxcar::rt_detr
