#include <algorithm>
#include <initializer_list>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"
#include "engine/models/families/rt_detr/rt_detr.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::rt_detr {
namespace {

constexpr double kUsualEpsilon = 1e-5;

template <class... Parts>
[[noreturn]] void refuse_backbone(const Parts&... parts) {
  fail(Code::kUnsupported, "its backbone ", parts...,
       "; Boxcar runs this model on the last stages of a stock ResNet-vd or HGNetV2, so export it "
       "with `optimum-cli export onnx`, and serve that folder");
}

void expect_stock(const Datum& backbone, const char* key, const Datum& stock) {
  const Datum* value = find_set(backbone, key);
  if (value != nullptr && value->to_string() != stock.to_string())
    refuse_backbone("has ", key, ' ', quote(value->to_string()));
}

/// The weights show how many stages the encoder takes, but not which.
void expect_last_stages(const Datum& backbone) {
  const Datum* depths = find_set(backbone, "depths");
  const int64_t stages = depths != nullptr ? std::ssize(depths->as_list()) : 4;
  for (const char* key : {"out_indices", "_out_indices", "out_features", "_out_features"}) {
    const Datum* outputs = find_set(backbone, key);
    if (outputs == nullptr) continue;
    int64_t stage = stages - std::ssize(outputs->as_list());
    for (const Datum& output : outputs->as_list()) {
      const std::string& name = output.as_string();
      ++stage;
      if (name != cat(stage) && name != cat("stage", stage) && name != cat(stage - stages - 1))
        refuse_backbone("has ", key, ' ', quote(outputs->to_string()));
    }
  }
}

void read_backbone(const Datum& config, const std::string& stock_type, Checkpoint& checkpoint) {
  const Datum* nested = find_set(config, "backbone_config");
  if (const Datum* name = find_set(config, "backbone"); nested == nullptr && name != nullptr)
    refuse_backbone("is ", quote(name->to_string()));
  const Datum backbone = nested != nullptr ? *nested : Datum::map({}, {});
  const std::string type = text_or(backbone, "model_type", stock_type);
  if (type != "rt_detr_resnet" && type != "hgnet_v2")
    refuse_backbone("has model_type ", quote(type));
  expect_last_stages(backbone);
  expect_stock(backbone, "hidden_act", Datum::string("relu"));
  if (type == "hgnet_v2") {
    expect_stock(backbone, "stem_strides", Datum::numbers({2, 1, 1, 2, 1}));
    expect_stock(backbone, "stage_downsample_strides", Datum::numbers({2, 2, 2, 2}));
  } else {
    for (const char* key : {"downsample_in_first_stage", "downsample_in_bottleneck"})
      copy_setting(backbone, key, Datum::boolean(false), checkpoint);
  }
}

/// The config's epsilon holds for neither the backbone nor the encoder's projections.
Datum batch_norm_epsilons(const Datum& config, bool is_d_fine) {
  const Datum* epsilon = find_set(config, "batch_norm_eps");
  if (epsilon == nullptr || epsilon->as_number() == kUsualEpsilon)
    return Datum::number(kUsualEpsilon);
  const Datum* widths = find_set(config, "decoder_in_channels");
  const bool listed = widths != nullptr && !widths->as_list().empty();
  const std::string width = listed ? widths->as_list().back().as_string() : "256";
  if (is_d_fine && width == text_or(config, "d_model", "256"))
    return Datum::map({"model.encoder"}, {*epsilon});
  return Datum::map({"model.encoder", "model.decoder_input_proj"}, {*epsilon, *epsilon});
}

}  // namespace

void read_config(const Datum& config, Checkpoint& checkpoint) {
  const std::string type = text_or(config, "model_type", "rt_detr");
  const bool is_d_fine = type == "d_fine";
  const auto set = [&](std::string_view key, Datum value) {
    checkpoint.settings.set(key, std::move(value), Source::kFound);
  };
  if (const Datum* focal = find_set(config, "use_focal_loss");
      focal != nullptr && !with_context("use_focal_loss", [&] { return focal->as_bool(); })) {
    fail(Code::kUnsupported,
         "it has use_focal_loss: false, and Boxcar scores this model with a sigmoid only; export "
         "it to ONNX, and say how to read its scores (docs/onnx.md)");
  }
  read_config_labels(config, checkpoint);
  read_backbone(config, is_d_fine ? "hgnet_v2" : "rt_detr_resnet", checkpoint);

  const std::initializer_list<std::pair<const char*, Datum>> defaults = {
      {"activation_function", Datum::string("silu")},
      {"decoder_activation_function", Datum::string("relu")},
      {"decoder_attention_heads", Datum::number(8)},
      {"decoder_layers", Datum::number(6)},
      {"decoder_n_points", Datum::number(4)},
      {"encode_proj_layers", Datum::numbers({2})},
      {"encoder_activation_function", Datum::string("gelu")},
      {"encoder_attention_heads", Datum::number(8)},
      {"encoder_layers", Datum::number(1)},
      {"layer_norm_eps", Datum::number(kUsualEpsilon)},
      {"normalize_before", Datum::boolean(false)},
      {"num_queries", Datum::number(300)},
      {"positional_encoding_temperature", Datum::number(10000)},
  };
  for (const auto& [key, otherwise] : defaults) copy_setting(config, key, otherwise, checkpoint);
  set("batch_norm_eps",
      with_context("batch_norm_eps", [&] { return batch_norm_epsilons(config, is_d_fine); }));
  // With an eval_size, transformers leaves the positions out.
  set("encoder_positions", Datum::boolean(find_set(config, "eval_size") == nullptr));

  // A class does not read the keys that only its successors have.
  const Datum none = Datum::map({}, {});
  const Datum& since_v2 = type == "rt_detr" ? none : config;
  copy_setting(since_v2, "decoder_method", Datum::string("default"), checkpoint);
  copy_setting(since_v2, "decoder_offset_scale", Datum::number(0.5), checkpoint);
  copy_setting(is_d_fine ? config : none, "eval_idx", Datum::number(-1), checkpoint);
}

}  // namespace boxcar::rt_detr
