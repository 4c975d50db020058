// detrex's config.yaml is a LazyConfig: a tree of calls, each with its callee under `_target_`.

#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/models/families/deformable_detr/deformable_detr.h"
#include "engine/models/families/detectron2/config_files.h"

namespace boxcar::deformable_detr {
namespace {

constexpr const char* kFile = "config.yaml";

/// The last part of the name of what a call calls.
std::string callee(const Datum& call) {
  const Datum* target = find_set(call, "_target_");
  if (target == nullptr) return "";
  const std::string& name = target->as_string();
  return name.substr(name.rfind('.') + 1);
}

class Reader {
 public:
  Reader(const ConfigFiles& config, const Settings& given, Settings& found)
      : config_(config), given_(given), found_(found) {}

  void read() {
    expect_call("model", "DINO");
    expect_call("model.backbone", "ResNet");
    expect_call("model.backbone.stem", "BasicStem");
    expect_call("model.neck", "ChannelMapper");
    expect_call("model.neck.norm_layer", "GroupNorm");
    expect_call("model.position_embedding", "PositionEmbeddingSine");
    expect_call("model.transformer", "DINOTransformer");
    for (const char* key :
         {"model.neck.activation", "model.neck.dilation", "model.neck.stride",
          "model.neck.norm_layer.eps", "model.position_embedding.scale",
          "model.position_embedding.eps", "model.backbone.stages.dilation",
          "model.backbone.stages.stride_per_block", "model.backbone.stages.dilation_per_block"}) {
      if (config_.find(key)) refuse(key, "is set");
    }
    if (const auto stages = config_.find("model.backbone.stages");
        stages && (!stages->is_map() || callee(*stages) != "make_default_stages")) {
      refuse("model.backbone.stages", "is not a call of ResNet.make_default_stages");
    }
    if (const auto groups = config_.find("model.neck.norm_layer.num_groups");
        groups && groups->as_number() != 32) {
      refuse("model.neck.norm_layer.num_groups", "is not 32");
    }
    if (!flag("model.position_embedding.normalize")) {
      refuse("model.position_embedding.normalize", "is not true");
    }
    if (flag("train.model_ema.enabled") && flag("train.model_ema.use_ema_weights_for_eval_only")) {
      require(given_.find("weights_key") != nullptr,
              "train.model_ema.use_ema_weights_for_eval_only asks for the moving average; use "
              "--set weights_key=ema_state, or weights_key=model for the plain weights");
    }

    // A missing key has its class's default, which for the offset is not the stock config's.
    copy("model.position_embedding.temperature", "position_temperature", Datum::number(10000));
    copy("model.position_embedding.offset", "position_offset", Datum::number(0));
    copy("model.backbone.stages.stride_in_1x1", "downsample_in_bottleneck", Datum::boolean(false));
    copy("model.transformer.encoder.num_heads", "encoder_attention_heads", Datum::number(8));
    copy("model.transformer.decoder.num_heads", "decoder_attention_heads", Datum::number(8));
    copy("model.transformer.two_stage_num_proposals", "two_stage_num_proposals");
    copy("model.select_box_nums_for_evaluation", "box_detections_per_img");
    copy("model.pixel_mean", "image_mean");
    copy("model.pixel_std", "image_std");
    if (read_mapper()) found_.set("architecture", Datum::string("dino"), Source::kFound);
  }

 private:
  [[noreturn]] static void refuse(const std::string& key, const std::string& what) {
    fail(Code::kUnsupported, key, ' ', what,
         ", and Boxcar builds only the stock DINO on detectron2's ResNet; check that this is the "
         "config that the model was trained with");
  }

  void expect_call(const std::string& key, const std::string& name) const {
    const std::optional<Datum> call = config_.find(key);
    if (!call) return;
    const std::string actual = with_context(key, [&] { return callee(*call); });
    if (actual != name) refuse(key, cat("is ", quote(actual), " in place of ", name));
  }

  bool flag(const std::string& key) const {
    const std::optional<Datum> value = find(key);
    return value && with_context(key, [&] { return value->as_bool(); });
  }

  /// Follows OmegaConf's references, such as ${..num_queries}, where each dot is a step up.
  std::optional<Datum> find(std::string key) const {
    constexpr int kMostReferences = 16;
    for (int step = 0; step < kMostReferences; ++step) {
      std::optional<Datum> value = config_.find(key);
      if (!value || value->kind() != Datum::Kind::kString) return value;
      std::string_view path = value->as_string();
      if (!path.starts_with("${") || !path.ends_with('}')) return value;
      path = path.substr(2, path.size() - 3);
      if (!path.starts_with('.')) key.clear();
      for (; path.starts_with('.'); path.remove_prefix(1))
        key.resize(key.find('.') == std::string::npos ? 0 : key.rfind('.'));
      key = cat(key, key.empty() ? "" : ".", path);
    }
    fail(Code::kInvalidArgument, key, ": its references go round in a circle; give it a value");
  }

  void copy(const std::string& key, std::string_view setting, const Datum& otherwise = {}) {
    const Datum value = find(key).value_or(otherwise);
    if (!value.is_null()) found_.set(setting, value, Source::kFound);
  }

  /// Whether the config says how images are prepared.
  bool read_mapper() {
    const std::string key = "dataloader.test.mapper.augmentation";
    const std::optional<Datum> steps = config_.find(key);
    if (!steps) return false;
    if (const std::optional<Datum> format = find("dataloader.test.mapper.img_format")) {
      const size_t order = with_context("img_format", [&] {
        return parse_choice(*format, {"RGB", "BGR"});
      });
      found_.set("channel_order", Datum::string(order == 0 ? "rgb" : "bgr"), Source::kFound);
    }
    const auto is_given = [&](const char* size) { return given_.find(size) != nullptr; };
    if (is_given("fixed_size") || (is_given("min_size") && is_given("max_size"))) return true;
    with_context(key, [&] {
      const std::vector<Datum>& list = steps->as_list();
      found_.set("do_resize", Datum::boolean(!list.empty()), Source::kFound);
      if (list.empty()) return;
      const Datum* shortest = find_set(list[0], "short_edge_length");
      require(list.size() == 1 && callee(list[0]) == "ResizeShortestEdge" && shortest != nullptr &&
                  find_set(list[0], "interp") == nullptr,
              "expected one bilinear ResizeShortestEdge; give min_size and max_size, or "
              "fixed_size, in model.yaml");
      const Datum* longest = find_set(list[0], "max_size");
      found_.set("min_size", *shortest, Source::kFound);
      found_.set("max_size", longest != nullptr ? *longest : Datum::number(1 << 30),
                 Source::kFound);
    });
    return true;
  }

  const ConfigFiles& config_;
  const Settings& given_;
  Settings& found_;
};

}  // namespace

void read_detrex_config(ModelFolder& folder, const Settings& given, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find(kFile);
  if (!path) return;
  const ConfigFiles config(folder, kFile);
  const std::optional<Datum> model = config.find("model");
  if (!model || !model->is_map() || model->find("_target_") == nullptr) {
    checkpoint.warnings.push_back("ignoring " + quote_path(*path) + ", which is no LazyConfig");
    return;
  }
  with_context(quote_path(*path), [&] { Reader(config, given, checkpoint.settings).read(); });
}

}  // namespace boxcar::deformable_detr
