#include "engine/models/settings.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {

const char* to_string(Source source) {
  return source == Source::kGiven ? "given" : source == Source::kFound ? "found" : "assumed";
}

const std::vector<SettingKey>& setting_keys() {
  using enum Family;
  static const std::vector<SettingKey> keys = {
      {"labels"},
      {"transforms"},
      {"exif_orientation"},
      {"image_bits"},
      {"channel_order"},
      {"min_size"},
      {"max_size"},
      {"fixed_size"},
      {"image_mean"},
      {"image_std"},
      {"box_score_thresh"},
      {"box_detections_per_img"},
      {"class_agnostic_nms_thresh"},
      {"batching"},

      {"architecture", {kFasterRcnn, kDetectron2, kDetr}},
      {"batch_norm_eps", {kFasterRcnn, kDetectron2, kDetr}},
      {"weights_key", {kFasterRcnn, kDetectron2, kDetr}},
      {"ignore_weights", {kFasterRcnn, kDetectron2, kDetr}},
      {"size_divisible", {kFasterRcnn, kDetectron2, kOnnx}},
      {"box_nms_thresh", {kFasterRcnn, kDetectron2, kOnnx}},

      {"anchor_sizes", {kFasterRcnn, kDetectron2}},
      {"aspect_ratios", {kFasterRcnn, kDetectron2}},
      {"rpn_pre_nms_top_n_test", {kFasterRcnn, kDetectron2}},
      {"rpn_post_nms_top_n_test", {kFasterRcnn, kDetectron2}},
      {"rpn_nms_thresh", {kFasterRcnn, kDetectron2}},
      {"featmap_names", {kFasterRcnn, kDetectron2}},
      {"sampling_ratio", {kFasterRcnn, kDetectron2}},
      {"canonical_scale", {kFasterRcnn, kDetectron2}},
      {"canonical_level", {kFasterRcnn, kDetectron2}},
      {"bbox_reg_weights", {kFasterRcnn, kDetectron2}},

      {"replace_stride_with_dilation", {kFasterRcnn}},
      {"returned_layers", {kFasterRcnn}},
      {"rpn_score_thresh", {kFasterRcnn}},

      {"fpn_fuse_type", {kDetectron2}},
      {"anchor_offset", {kDetectron2}},
      {"rpn_in_features", {kDetectron2}},
      {"rpn_bbox_reg_weights", {kDetectron2}},
      {"rpn_min_box_size", {kDetectron2}},
      {"pooler_type", {kDetectron2}},
      {"use_sigmoid_ce", {kDetectron2}},

      {"downsample_in_bottleneck", {kDetr, kDetectron2}},
      {"do_resize", {kDetr, kDetectron2}},

      {"encoder_attention_heads", {kDetr}},
      {"decoder_attention_heads", {kDetr}},
      {"activation_function", {kDetr}},
      {"auxiliary_loss", {kDetr}},
      {"dilation", {kDetr}},
      {"downsample_in_first_stage", {kDetr}},

      {"fit_size", {kDetr, kOnnx}},
      {"pad_size", {kDetr, kOnnx}},
      {"interpolation", {kDetr, kOnnx}},
      {"rescale_factor", {kDetr, kOnnx}},

      {"resize", {kOnnx}},
      {"pad_value", {kOnnx}},
      {"input_layout", {kOnnx}},
      {"input_type", {kOnnx}},
      {"output_form", {kOnnx}},
      {"output_names", {kOnnx}},
      {"output_columns", {kOnnx}},
      {"output_layout", {kOnnx}},
      {"score_activation", {kOnnx}},
      {"background_class", {kOnnx}},
      {"multi_label", {kOnnx}},
      {"grid_coding", {kOnnx}},
      {"grid_strides", {kOnnx}},
      {"grid_anchors", {kOnnx}},
      {"grid_offset", {kOnnx}},
      {"grid_bins", {kOnnx}},
      {"box_format", {kOnnx}},
      {"normalized_boxes", {kOnnx}},
      {"score_floor", {kOnnx}},
      {"example_shapes", {kOnnx}},
  };
  return keys;
}

void Settings::replace(std::string_view key, Datum value, Source source) {
  std::vector<std::string> names;
  for (const SettingKey& known : setting_keys()) names.push_back(known.name);
  if (std::find(names.begin(), names.end(), key) == names.end()) {
    fail(Code::kInvalidArgument, "unknown setting ", quote(key), "; did you mean '",
         nearest(key, names), "'?");
  }
  settings_[std::string(key)] = {std::move(value), source};
}

void Settings::set(std::string_view key, Datum value, Source source) {
  const auto found = settings_.find(key);
  if (found == settings_.end() || found->second.source <= source) {
    replace(key, std::move(value), source);
  }
}

const Datum* Settings::find(std::string_view key) const {
  const auto found = settings_.find(key);
  return found == settings_.end() ? nullptr : &found->second.value;
}

}  // namespace boxcar
