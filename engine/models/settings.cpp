#include "engine/models/settings.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {

const char* to_string(Source source) {
  return source == Source::kGiven ? "given" : source == Source::kFound ? "found" : "assumed";
}

const std::vector<SettingKey>& setting_keys() {
  static const std::vector<SettingKey> keys = {
      {"architecture", Family::kAny},
      {"labels", Family::kAny},
      {"transforms", Family::kAny},
      {"exif_orientation", Family::kAny},
      {"min_size", Family::kAny},
      {"max_size", Family::kAny},
      {"fixed_size", Family::kAny},
      {"image_mean", Family::kAny},
      {"image_std", Family::kAny},
      {"batch_norm_eps", Family::kAny},
      {"box_score_thresh", Family::kAny},
      {"box_detections_per_img", Family::kAny},
      {"class_agnostic_nms_thresh", Family::kAny},

      {"replace_stride_with_dilation", Family::kFasterRcnn},
      {"size_divisible", Family::kFasterRcnn},
      {"returned_layers", Family::kFasterRcnn},
      {"anchor_sizes", Family::kFasterRcnn},
      {"aspect_ratios", Family::kFasterRcnn},
      {"rpn_pre_nms_top_n_test", Family::kFasterRcnn},
      {"rpn_post_nms_top_n_test", Family::kFasterRcnn},
      {"rpn_nms_thresh", Family::kFasterRcnn},
      {"rpn_score_thresh", Family::kFasterRcnn},
      {"featmap_names", Family::kFasterRcnn},
      {"sampling_ratio", Family::kFasterRcnn},
      {"canonical_scale", Family::kFasterRcnn},
      {"canonical_level", Family::kFasterRcnn},
      {"bbox_reg_weights", Family::kFasterRcnn},
      {"box_nms_thresh", Family::kFasterRcnn},

      {"encoder_attention_heads", Family::kDetr},
      {"decoder_attention_heads", Family::kDetr},
      {"activation_function", Family::kDetr},
      {"auxiliary_loss", Family::kDetr},
      {"dilation", Family::kDetr},
      {"downsample_in_first_stage", Family::kDetr},
      {"downsample_in_bottleneck", Family::kDetr},
      {"do_resize", Family::kDetr},
      {"fit_size", Family::kDetr},
      {"pad_size", Family::kDetr},
      {"interpolation", Family::kDetr},
      {"rescale_factor", Family::kDetr},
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
