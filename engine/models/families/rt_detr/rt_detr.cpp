#include "engine/models/families/rt_detr/rt_detr.h"

#include <initializer_list>
#include <utility>

#include "engine/formats/pytorch/pickled.h"
#include "engine/models/parts/query_detector.h"

namespace boxcar::rt_detr {
namespace {

using Renames = std::initializer_list<std::pair<std::string_view, std::string_view>>;

/// Each in turn.
std::string renamed(std::string_view original, Renames renames) {
  std::string name(original);
  for (const auto& [from, to] : renames) name = replaced(std::move(name), from, to);
  return name;
}

/// A file has the names of transformers 4, and a state_dict() today has others.
std::string weight_name(std::string name) {
  name = replaced(std::move(name), "model.encoder.encoder.", "model.encoder.aifi.");
  return renamed(name, {{".mlp.fc", ".fc"},
                        {".mlp.layers.0.", ".fc1."},
                        {".mlp.layers.1.", ".fc2."},
                        {".n_points_scale", ".num_points_scale"}});
}

std::string authors_backbone_name(std::string_view name) {
  return renamed(name, {{"backbone.", "model.backbone.model."},
                        // PResNet.
                        {".conv1.conv1_1.", ".embedder.embedder.0."},
                        {".conv1.conv1_2.", ".embedder.embedder.1."},
                        {".conv1.conv1_3.", ".embedder.embedder.2."},
                        {".branch2a.", ".layer.0."},
                        {".branch2b.", ".layer.1."},
                        {".branch2c.", ".layer.2."},
                        {".short.conv.conv.", ".shortcut.1.conv."},
                        {".short.conv.norm.", ".shortcut.1.norm."},
                        {".short.", ".shortcut."},
                        {".norm.", ".normalization."},
                        // HGNetV2.
                        {".stem.", ".embedder."},
                        {".stages.", ".encoder.stages."},
                        {".aggregation_squeeze_conv.", ".aggregation.0."},
                        {".aggregation_excitation_conv.", ".aggregation.1."},
                        {".conv.1.", ".conv."},
                        {".bn.", ".normalization."},
                        // Both.
                        {".conv.", ".convolution."}});
}

std::string authors_name(std::string name) {
  if (name.starts_with("backbone.res_layers.")) {
    return renamed(authors_backbone_name(name),
                   {{".res_layers.", ".encoder.stages."}, {".blocks.", ".layers."}});
  }
  if (name.starts_with("backbone.")) return authors_backbone_name(name);
  name = renamed(
      cat("model.", name),
      {{".linear1.", ".fc1."}, {".linear2.", ".fc2."}, {".norm1.", ".self_attn_layer_norm."}});
  if (name.find(".input_proj.") != std::string::npos) {
    return renamed(name, {{".input_proj.", "_input_proj."}, {".conv.", ".0."}, {".norm.", ".1."}});
  }
  if (name.starts_with("model.encoder.downsample_convs.")) {
    return renamed(name, {{".0.cv", ".conv"}});
  }
  if (name.starts_with("model.encoder.")) {
    return renamed(name, {{".encoder.encoder.", ".encoder.aifi."},
                          {".norm2.", ".final_layer_norm."},
                          {".cv2.0.", ".csp_rep1."},
                          {".cv2.1.", ".conv2."},
                          {".cv3.0.", ".csp_rep2."},
                          {".cv3.1.", ".conv3."},
                          {".cv", ".conv"}});
  }
  return renamed(name, {{".decoder.up", ".copies.up"},
                        {".decoder.reg_scale", ".copies.reg_scale"},
                        {".decoder.copies.", ".decoder."},
                        {".decoder.decoder.", ".decoder."},
                        {".cross_attn.", ".encoder_attn."},
                        {".norm2.", ".encoder_attn_layer_norm."},
                        {".norm3.", ".final_layer_norm."},
                        {".dec_score_head.", ".class_embed."},
                        {".dec_bbox_head.", ".bbox_embed."},
                        {".decoder.enc_", ".enc_"},
                        {".enc_output.proj.", ".enc_output.0."},
                        {".enc_output.norm.", ".enc_output.1."},
                        {".decoder.denoising_", ".denoising_"},
                        {".decoder.tgt_embed.", ".weight_embedding."}});
}

/// D-FINE's training saves its scheduler beside its optimizer, and DEIM's scheduler has no state.
/// That does not settle a DEIM's activation, since one of its configs keeps D-FINE's.
void read_training_state(const Pickled& root, TorchFile& /*file*/, const Settings& given,
                         Checkpoint& checkpoint) {
  if (root["optimizer"].is_none() || given.find("architecture") != nullptr ||
      !checkpoint.weights.contains("decoder.pre_bbox_head.layers.0.weight")) {
    return;
  }
  require(!root["lr_scheduler"].is_none(),
          "it has an optimizer and no lr_scheduler, as DEIM's checkpoints do, whose weights are "
          "like D-FINE's; use --set architecture=deim, or architecture=d_fine if its config has "
          "no `mlp_act: silu`");
  checkpoint.settings.set("decoder_activation_function", Datum::string("relu"), Source::kFound);
}

SettingKeys setting_keys() {
  return with_processor_keys(
      {"activation_function", "decoder_activation_function", "decoder_attention_heads",
       "decoder_layers", "decoder_method", "decoder_n_points", "decoder_offset_scale",
       "downsample_in_bottleneck", "downsample_in_first_stage", "encode_proj_layers",
       "encoder_activation_function", "encoder_attention_heads", "encoder_layers",
       "encoder_positions", "eval_idx", "layer_norm_eps", "normalize_before", "num_queries",
       "positional_encoding_temperature"});
}

}  // namespace

Family family() {
  return {
      .name = "transformers' RT-DETR or D-FINE",
      .evidence = {"model.enc_score_head"},
      .weight_name = weight_name,
      .settings = setting_keys(),
      .build = build,
      .model_types = {"rt_detr", "rt_detr_v2", "d_fine"},
      .processors = {Processor::kRtDetr},
      .read_transformers_config = read_config,
  };
}

Family authors_family() {
  return {
      .name = "the authors' RT-DETR or D-FINE",
      .evidence = {"decoder.dec_score_head"},
      .averaged_key = "ema",
      .weight_name = authors_name,
      .settings = setting_keys(),
      .build = build_as_authors,
      .read_beside_weights = read_training_state,
  };
}

}  // namespace boxcar::rt_detr
