// facebookresearch/detr's own checkpoints: their names, their `args` and their preprocessing.

#include <algorithm>
#include <array>
#include <utility>

#include "engine/formats/digest.h"
#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/models/families/detr/detr.h"
#include "engine/models/parts/detr_trunk.h"
#include "engine/models/parts/query_detector.h"

namespace boxcar::detr {
namespace {

std::string weight_name(std::string name) {
  using Renaming = std::pair<std::string_view, std::string_view>;
  constexpr auto kModules = std::to_array<Renaming>({
      {"backbone.0.body.", "model.backbone.model."},
      {"backbone.1.row_embed.", "model.position_embedding.row_embeddings."},
      {"backbone.1.col_embed.", "model.position_embedding.column_embeddings."},
      {"input_proj.", "model.input_projection."},
      {"query_embed.", "model.query_position_embeddings."},
      {"class_embed.", "class_labels_classifier."},
      {"bbox_embed.", "bbox_predictor."},
  });
  for (const auto& [from, to] : kModules) {
    if (name.starts_with(from)) return replaced(std::move(name), from, to);
  }
  if (!name.starts_with("transformer.")) return name;
  const bool decodes = name.starts_with("transformer.decoder.");
  for (const auto& [from, to] : std::to_array<Renaming>({
           {"transformer.", "model."},
           {"coder.norm.", "coder.layernorm."},
           {".multihead_attn.", ".encoder_attn."},
           {".linear", ".mlp.fc"},
           {".norm1.", ".self_attn_layer_norm."},
           {".norm2.", decodes ? ".encoder_attn_layer_norm." : ".final_layer_norm."},
           {".norm3.", ".final_layer_norm."},
       })) {
    name = replaced(std::move(name), from, to);
  }
  return name;
}

/// The files of its hubconf.py have no `args`, and a dilated one has the weights of a plain one.
void identify_coco_file(const InputFile& file, Checkpoint& checkpoint) {
  struct Published {
    std::string_view sha256_prefix;
    bool dilation;
  };
  constexpr auto kFiles = std::to_array<Published>(
      {{"e632da11", false}, {"f0fb7ef5", true}, {"2c7b67e5", false}, {"a2e86def", true}});
  const auto classes = checkpoint.weights.find("class_embed.bias");
  if (classes == checkpoint.weights.end() || classes->second.type.elements() != 92) return;
  const std::string hash = sha256(file);
  for (const Published& published : kFiles) {
    if (!hash.starts_with(published.sha256_prefix)) continue;
    checkpoint.settings.set("architecture", Datum::string("detr"), Source::kFound);
    checkpoint.settings.set("labels", Datum::string("coco"), Source::kFound);
    checkpoint.settings.set("dilation", Datum::boolean(published.dilation), Source::kFound);
  }
}

void read_arguments(const Pickled& root, TorchFile& file, const Settings& /*given*/,
                    Checkpoint& checkpoint) {
  const Pickled& args = root["args"];
  if (args.is_none()) return identify_coco_file(file.input(), checkpoint);
  const auto copy = [&](const char* from, const char* to) {
    const Pickled& value = args[from].is_none() ? args.attribute(from) : args[from];
    if (value.is_none()) return false;
    checkpoint.settings.set(to, with_context(from, [&] { return to_datum(value, file); }),
                            Source::kFound);
    return true;
  };
  with_context("args", [&] {
    copy("pre_norm", "pre_norm");
    copy("nheads", "decoder_attention_heads");
    const bool has_heads = copy("nheads", "encoder_attention_heads");
    // They are then its main.py's, which fixes all the rest.
    if (copy("dilation", "dilation") && has_heads)
      checkpoint.settings.set("architecture", Datum::string("detr"), Source::kFound);
  });
}

/// microsoft/table-transformer scales the longer side to a length, with Pillow's default filter.
void assume_table_steps(Layers& nn, SettingsReader& settings) {
  constexpr int64_t kStructureQueries = 125;
  const bool finds_structure =
      nn.weights.shape("model.query_position_embeddings.weight", 2)[0] == kStructureQueries;
  const double side = finds_structure ? 1000 : 800;
  if (!settings.has("min_size") && !settings.has("max_size") && !settings.has("fixed_size"))
    settings.fall_back("fit_size", Datum::numbers({side, side}));
  settings.fall_back("interpolation", Datum::string("pillow-bicubic"));
}

Network build_original(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                       DetectorInfo& info) {
  const Backbone backbone = build_detr_backbone(nn, settings, inputs.images);
  const std::vector<std::string> names = {"detr", "detr_" + backbone.name, "table_transformer",
                                          "table_transformer_" + backbone.name};
  const bool before = has_norms_before(nn.weights, settings);
  // The two differ in their preprocessing alone. DETR's own main.py always saves its `args`.
  const bool is_named = settings.has("architecture");
  const bool for_tables = is_named ? settings.choice("architecture", names) >= 2 : before;
  require(before || !for_tables,
          "architecture: a Table Transformer's encoder ends with a norm, and this one has none; "
          "use architecture: detr");
  info.architecture = names[for_tables ? 3 : 1];
  if (for_tables) {
    assume_table_steps(nn, settings);
    if (!is_named) {
      info.warnings.emplace_back(
          "these weights have their norms first and no `args`, so they get the Table "
          "Transformer's preprocessing; for a DETR that was trained with --pre_norm, use --set "
          "architecture=detr");
    }
  } else if (settings.is_assumed("dilation")) {
    info.warnings.emplace_back(
        "the file has no `args` to say whether this is a DC5 model, which has the same weights; "
        "if it is, use --set dilation=true");
  }
  settings.fall_back("interpolation", Datum::string("pillow-bilinear"));
  read_processor(settings, Processor::kDetr, info.input);
  info.input.rounds_first = true;
  return build_head(nn, settings, inputs, info, backbone, /*norm_each_layer=*/false);
}

}  // namespace

Family original_family() {
  return {
      .name = "facebookresearch's DETR",
      .evidence = {"transformer.decoder.layers.0.multihead_attn"},
      .weight_name = weight_name,
      .settings = with_detr_keys({"pre_norm"}),
      .build = build_original,
      .read_beside_weights = read_arguments,
  };
}

}  // namespace boxcar::detr
