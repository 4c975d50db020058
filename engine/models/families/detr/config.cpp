#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"
#include "engine/models/families/detr/detr.h"

namespace boxcar::detr {
namespace {

constexpr int64_t kMaxLabels = 100'000;

struct Backbone {
  bool dilation = false;
  bool downsample_in_first_stage = false;
  bool downsample_in_bottleneck = false;
};

std::string text_or(const Datum& map, std::string_view key, const std::string& otherwise) {
  const Datum* value = find_set(map, key);
  return value == nullptr ? otherwise : with_context(key, [&] { return value->as_string(); });
}

/// A pickled config has its class in place of model_type.
std::string model_type(const Datum& config, const std::string& otherwise) {
  const std::string type = text_or(config, "__class__", otherwise);
  if (type == "DetrConfig") return "detr";
  if (type == "ResNetConfig") return "resnet";
  if (type == "TimmBackboneConfig") return "timm_backbone";
  return text_or(config, "model_type", type);
}

template <class... Parts>
[[noreturn]] void refuse_backbone(const Parts&... parts) {
  fail(Code::kUnsupported, "its backbone ", parts...,
       "; Boxcar runs DETR on a plain ResNet or ResNeXt");
}

/// DETR takes the last feature map that its backbone returns. transformers calls the fourth
/// stage4, and timm layer4.
void require_last_stage(const Datum& options, int64_t stages) {
  for (const char* key : {"out_indices", "_out_indices", "out_features", "_out_features"}) {
    const Datum* outputs = find_set(options, key);
    if (outputs == nullptr || !outputs->is_list() || outputs->as_list().empty()) continue;
    const std::string& last = outputs->as_list().back().as_string();
    if (last != "-1" && last != cat(stages) && last != cat("stage", stages) &&
        last != cat("layer", stages)) {
      refuse_backbone("ends at stage ", quote(last), " of ", stages);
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

Backbone timm_backbone(const std::string& name, const Datum& options) {
  if (!is_plain_timm_resnet(name)) refuse_backbone("is timm's ", quote(name));
  require_last_stage(options, 4);
  const std::string stride = text_or(options, "output_stride", "32");
  if (stride != "32" && stride != "16") refuse_backbone("has output_stride ", quote(stride));
  return {.dilation = stride == "16"};
}

Backbone transformers_backbone(const Datum& options) {
  const std::string activation = text_or(options, "hidden_act", "relu");
  if (activation != "relu") refuse_backbone("has hidden_act ", quote(activation));
  const Datum* depths = find_set(options, "depths");
  require_last_stage(options, depths != nullptr ? std::ssize(depths->as_list()) : 4);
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
Backbone backbone_of(const Datum& config) {
  if (const Datum* nested = find_set(config, "backbone_config")) {
    const std::string type = model_type(*nested, "resnet");
    if (type == "timm_backbone") return timm_backbone(text_or(*nested, "backbone", ""), *nested);
    if (type != "resnet") refuse_backbone("has model_type ", quote(type));
    return transformers_backbone(*nested);
  }
  const Datum* given = find_set(config, "backbone_kwargs");
  const Datum options = given != nullptr ? *given : Datum::map({}, {});
  const std::string timm_name = text_or(config, "backbone", "resnet50");
  if (flag_or(config, "use_timm_backbone", true) && timm_name.find('/') == std::string::npos) {
    require_plain_arguments(options);
    Backbone backbone = timm_backbone(timm_name, options);
    if (find_set(options, "output_stride") == nullptr) {
      backbone.dilation = flag_or(config, "dilation", false);
    }
    return backbone;
  }
  const std::string name = text_or(config, "backbone", "");
  if (name.empty()) return {};
  if (name.starts_with("microsoft/resnet-")) return transformers_backbone(options);
  if (name.find('/') != std::string::npos) {
    fail(Code::kUnsupported, "its backbone is described elsewhere, in ", quote(name),
         "; load the model in transformers and call save_pretrained, which writes it out");
  }
  return timm_backbone(name, options);
}

/// transformers sizes the classifier by the count of entries, whatever their ids.
std::vector<std::string> labels_of(const Datum& config, std::vector<std::string>& warnings) {
  std::vector<std::string> labels;
  const Datum* names = find_set(config, "id2label");
  if (names == nullptr) {
    const Datum* count = find_set(config, "num_labels");
    labels.resize(count != nullptr ? count->as_int(1, kMaxLabels) : 2);
    for (size_t id = 0; id < labels.size(); ++id) labels[id] = cat("LABEL_", id);
    return labels;
  }
  for (size_t id = 0; id < names->keys().size(); ++id) labels.push_back(std::to_string(id));
  std::vector<std::string> beyond;
  for (const std::string& key : names->keys()) {
    size_t id = 0;
    const auto parsed = std::from_chars(key.data(), key.data() + key.size(), id);
    if (parsed.ec == std::errc() && parsed.ptr == key.data() + key.size() && id < labels.size()) {
      labels[id] = text_or(*names, key, labels[id]);
    } else {
      beyond.push_back(quote(key));
    }
  }
  if (!beyond.empty()) {
    warnings.push_back(cat("id2label has the ids ", join_some(beyond), ", but the model's run from",
                           " 0 to ", labels.size() - 1, "; give `labels` to name them yourself"));
  }
  return labels;
}

}  // namespace

void read_config(const Datum& config, Checkpoint& checkpoint) {
  if (const std::string type = model_type(config, "detr"); type != "detr") {
    fail(Code::kUnsupported, "its model_type is ", quote(type),
         ", but the model has DETR's layers; export it with `optimum-cli export onnx`");
  }
  const auto set = [&](std::string_view key, Datum value) {
    checkpoint.settings.set(key, std::move(value), Source::kFound);
  };
  const auto copy_or = [&](std::string_view key, const Datum& otherwise) {
    const Datum* value = find_set(config, key);
    set(key, value != nullptr ? *value : otherwise);
  };

  with_context("id2label",
               [&] { set("labels", Datum::strings(labels_of(config, checkpoint.warnings))); });
  copy_or("encoder_attention_heads", Datum::number(8));
  copy_or("decoder_attention_heads", Datum::number(8));
  copy_or("activation_function", Datum::string("relu"));
  copy_or("auxiliary_loss", Datum::boolean(false));
  set("batch_norm_eps", Datum::number(1e-5));

  const Backbone backbone = backbone_of(config);
  set("dilation", Datum::boolean(backbone.dilation));
  set("downsample_in_first_stage", Datum::boolean(backbone.downsample_in_first_stage));
  set("downsample_in_bottleneck", Datum::boolean(backbone.downsample_in_bottleneck));
  if (flag_or(config, "dilation", false) && !backbone.dilation) {
    checkpoint.warnings.emplace_back(
        "the config has dilation: true, but transformers does not dilate this backbone, so "
        "neither does Boxcar");
  }
}

}  // namespace boxcar::detr
