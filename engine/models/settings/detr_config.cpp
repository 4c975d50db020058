#include "engine/models/settings/detr_config.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar {
namespace {

struct ResNetForm {
  bool dilation = false;
  bool downsample_in_first_stage = false;
  bool downsample_in_bottleneck = false;
};

template <class... Parts>
[[noreturn]] void refuse_backbone(const Parts&... parts) {
  fail(Code::kUnsupported, "its backbone ", parts...,
       "; Boxcar runs DETR on a plain ResNet or ResNeXt");
}

/// Builders take the last feature maps. transformers calls the fourth stage4, and timm layer4.
void require_last_stages(const Datum& options, int64_t stages, DetrMaps maps) {
  for (const char* key : {"out_indices", "_out_indices", "out_features", "_out_features"}) {
    const Datum* outputs = find_set(options, key);
    if (outputs == nullptr || !outputs->is_list() || outputs->as_list().empty()) continue;
    const std::vector<Datum>& list = outputs->as_list();
    for (int64_t back = 0; back < (maps == DetrMaps::kAll ? std::ssize(list) : 1); ++back) {
      const std::string& name = list.rbegin()[back].as_string();
      const int64_t stage = stages - back;
      if (name == cat(-1 - back) || name == cat(stage) || name == cat("stage", stage) ||
          name == cat("layer", stage)) {
        continue;
      }
      if (back == 0) refuse_backbone("ends at stage ", quote(name), " of ", stages);
      refuse_backbone("skips a stage in ", key, ' ', quote(outputs->to_string()));
    }
  }
}

/// Whether timm builds it with a 7x7 stem, strided shortcuts and nothing added. The others, such
/// as resnet50d and resnetblur50, can have the same weights and another forward.
bool is_plain_timm_resnet(std::string_view name) {
  const auto skip = [&](std::string_view prefix) {
    const bool found = name.starts_with(prefix);
    if (found) name.remove_prefix(prefix.size());
    return found;
  };
  const auto digits = [&] {
    const size_t count = std::min(name.find_first_not_of("0123456789"), name.size());
    name.remove_prefix(count);
    return count > 0;
  };
  name = name.substr(0, name.find('.'));  // The tag of its pretrained weights.
  for (const char* former : {"tv_", "ig_", "ssl_", "swsl_", "gluon_"}) skip(former);
  if (skip("wide_resnet")) return digits() && name == "_2";
  if (skip("resnext")) {
    return digits() && skip("_") && digits() && skip("x") && digits() && name == "d";
  }
  return skip("resnet") && digits() && (name.empty() || name == "_v1b");
}

ResNetForm timm_backbone(const std::string& name, const Datum& options, DetrMaps maps) {
  if (!is_plain_timm_resnet(name)) refuse_backbone("is timm's ", quote(name));
  require_last_stages(options, 4, maps);
  const std::string stride = text_or(options, "output_stride", "32");
  if (stride != "32" && stride != "16") refuse_backbone("has output_stride ", quote(stride));
  return {.dilation = stride == "16"};
}

ResNetForm transformers_backbone(const Datum& options, DetrMaps maps) {
  const std::string activation = text_or(options, "hidden_act", "relu");
  if (activation != "relu") refuse_backbone("has hidden_act ", quote(activation));
  const Datum* depths = find_set(options, "depths");
  require_last_stages(options, depths != nullptr ? std::ssize(depths->as_list()) : 4, maps);
  return {.downsample_in_first_stage = flag_or(options, "downsample_in_first_stage", false),
          .downsample_in_bottleneck = flag_or(options, "downsample_in_bottleneck", false)};
}

/// transformers hands `backbone_kwargs` to timm, where most of them change the network.
void require_plain_arguments(const Datum& options) {
  const std::vector<std::string> plain = {
      "out_indices", "output_stride",  "in_chans",        "num_channels",   "features_only",
      "drop_rate",   "drop_path_rate", "drop_block_rate", "zero_init_last", "pretrained"};
  for (const std::string& key : options.keys()) {
    if (std::ranges::count(plain, key) == 0)
      refuse_backbone("has ", quote(key), " in backbone_kwargs");
  }
}

/// transformers 5 always saves a `backbone_config`. One without it is from transformers 4, where
/// `dilation` counts for any backbone that `use_timm_backbone` builds.
ResNetForm backbone_of(const Datum& config, DetrMaps maps) {
  if (const Datum* nested = find_set(config, "backbone_config")) {
    const std::string type = model_type_of(*nested, "resnet");
    if (type == "timm_backbone")
      return timm_backbone(text_or(*nested, "backbone", ""), *nested, maps);
    if (type != "resnet") refuse_backbone("has model_type ", quote(type));
    return transformers_backbone(*nested, maps);
  }
  const Datum* given = find_set(config, "backbone_kwargs");
  const Datum options = given != nullptr ? *given : Datum::map({}, {});
  const std::string timm_name = text_or(config, "backbone", "resnet50");
  if (flag_or(config, "use_timm_backbone", true) && timm_name.find('/') == std::string::npos) {
    require_plain_arguments(options);
    ResNetForm backbone = timm_backbone(timm_name, options, maps);
    if (find_set(options, "output_stride") == nullptr) {
      backbone.dilation = flag_or(config, "dilation", false);
    }
    return backbone;
  }
  const std::string name = text_or(config, "backbone", "");
  if (name.empty()) return {};
  if (name.starts_with("microsoft/resnet-")) return transformers_backbone(options, maps);
  if (name.find('/') != std::string::npos) {
    fail(Code::kUnsupported, "its backbone is described elsewhere, in ", quote(name),
         "; load the model in transformers and call save_pretrained, which writes it out");
  }
  return timm_backbone(name, options, maps);
}

}  // namespace

std::string model_type_of(const Datum& config, const std::string& otherwise) {
  const std::string type = text_or(config, "__class__", otherwise);
  if (type == "DetrConfig") return "detr";
  if (type == "TableTransformerConfig") return "table-transformer";
  if (type == "ResNetConfig") return "resnet";
  if (type == "TimmBackboneConfig") return "timm_backbone";
  return text_or(config, "model_type", type);
}

void read_detr_config(const Datum& config, DetrMaps maps, Checkpoint& checkpoint) {
  const auto set = [&](std::string_view key, Datum value) {
    checkpoint.settings.set(key, std::move(value), Source::kFound);
  };
  read_config_labels(config, checkpoint);
  copy_setting(config, "encoder_attention_heads", Datum::number(8), checkpoint);
  copy_setting(config, "decoder_attention_heads", Datum::number(8), checkpoint);
  copy_setting(config, "activation_function", Datum::string("relu"), checkpoint);
  set("batch_norm_eps", Datum::number(1e-5));

  const ResNetForm backbone = backbone_of(config, maps);
  set("dilation", Datum::boolean(backbone.dilation));
  set("downsample_in_first_stage", Datum::boolean(backbone.downsample_in_first_stage));
  set("downsample_in_bottleneck", Datum::boolean(backbone.downsample_in_bottleneck));
  if (flag_or(config, "dilation", false) && !backbone.dilation) {
    checkpoint.warnings.emplace_back(
        "the config has dilation: true, but transformers does not dilate this backbone, so "
        "neither does Boxcar");
  }
}

}  // namespace boxcar
