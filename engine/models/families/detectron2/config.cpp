#include <algorithm>
#include <functional>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/families/detectron2/config_files.h"
#include "engine/models/families/detectron2/detectron2.h"
#include "engine/models/parts/rcnn_details.h"
#include "engine/models/settings/coco_labels.h"
#include "engine/models/settings/settings_reader.h"

namespace boxcar::detectron2 {
namespace {

constexpr const char* kConfigYaml = "config.yaml";

/// A key of the config, and in YAML what detectron2 takes where no file sets it. Those defaults
/// are not the model zoo's.
struct Key {
  std::string name;
  const char* otherwise;
};

/// The weight whose name ends so, whatever wrappers put before it, or null.
const Tensor* find_weight(const NamedTensors& weights, std::string_view end) {
  const auto found = std::find_if(weights.begin(), weights.end(),
                                  [&](const auto& entry) { return entry.first.ends_with(end); });
  return found == weights.end() ? nullptr : &found->second;
}

/// detectron2 takes one list, nested or not, for every level.
Datum for_each_level(const Datum& value, size_t levels) {
  const std::vector<Datum>& items = value.as_list();
  require(!items.empty(), "expected at least one number");
  if (items[0].kind() == Datum::Kind::kString) {
    fail(Code::kUnsupported, quote(items[0].as_string(), 100),
         " is a Python expression, which Boxcar does not run; write its numbers out there, or as "
         "anchor_sizes and aspect_ratios in model.yaml");
  }
  if (items[0].is_list() && items.size() > 1) return value;
  return Datum::list(std::vector(levels, items[0].is_list() ? items[0] : value));
}

/// In inference these are all the same.
std::vector<std::string> batch_norms() {
  return {"FrozenBN", "BN", "SyncBN", "nnSyncBN", "naiveSyncBN", "naiveSyncBN_N"};
}

class Reader {
 public:
  Reader(const ConfigFiles& config, const Settings& given, Checkpoint& checkpoint)
      : config_(config), given_(given), checkpoint_(checkpoint) {}

  void read() {
    check_modules();
    read_input();
    read_proposal_generator();
    read_roi_heads();
    read_other_head("mask", "MASK", "MaskRCNNConvUpsampleHead");
    read_other_head("keypoint", "KEYPOINT", "KRCNNConvDeconvUpsampleHead");
    read_classes();
    // Its defaults then count as found: what is left, a config cannot change.
    set("architecture", Datum::string("detectron2"));
  }

 private:
  template <class Use>
  auto with_value(const Key& key, const Use& use) const {
    return with_context(key.name, [&] {
      const std::optional<Datum> value = config_.find(key.name);
      return use(value ? *value : parse_yaml(key.otherwise));
    });
  }

  bool flag(const Key& key) const {
    return with_value(key, [](const Datum& value) { return value.as_bool(); });
  }

  void set(std::string_view setting, Datum value) {
    checkpoint_.settings.set(setting, std::move(value), Source::kFound);
  }

  void copy(std::string_view setting, const Key& key,
            const std::function<Datum(const Datum&)>& convert = std::identity()) {
    if (given_.find(setting) == nullptr) set(setting, with_value(key, convert));
  }

  void allow(const Key& key, const std::vector<std::string>& choices) const {
    const std::string text = with_value(key, [](const Datum& value) {
      return value.kind() == Datum::Kind::kBool ? (value.as_bool() ? "True" : "False")
                                                : value.as_string();
    });
    if (std::find(choices.begin(), choices.end(), text) != choices.end()) return;
    std::vector<std::string> quoted;
    quoted.reserve(choices.size());
    for (const std::string& choice : choices) quoted.push_back(quote(choice));
    fail(Code::kUnsupported, key.name, " is ", quote(text),
         config_.find(key.name) ? "" : " (detectron2's default, since no file sets it)",
         ", and Boxcar runs only ", join(quoted));
  }

  void allow_norm_or_none(const std::string& key) const {
    std::vector<std::string> norms = batch_norms();
    norms.emplace_back();
    allow({key, "''"}, norms);
  }

  void check_modules() {
    allow({"VERSION", "2"}, {"2"});
    allow({"MODEL.META_ARCHITECTURE", "GeneralizedRCNN"}, {"GeneralizedRCNN", "PanopticFPN"});
    allow({"MODEL.BACKBONE.NAME", "build_resnet_backbone"}, {"build_resnet_fpn_backbone"});
    allow({"MODEL.RESNETS.RES5_DILATION", "1"}, {"1"});
    allow({"MODEL.LOAD_PROPOSALS", "False"}, {"False"});
    allow({"MODEL.PROPOSAL_GENERATOR.NAME", "RPN"}, {"RPN"});
    allow({"MODEL.ANCHOR_GENERATOR.NAME", "DefaultAnchorGenerator"}, {"DefaultAnchorGenerator"});
    allow({"MODEL.RPN.HEAD_NAME", "StandardRPNHead"}, {"StandardRPNHead"});
    allow({"MODEL.ROI_HEADS.NAME", "Res5ROIHeads"}, {"StandardROIHeads"});
    allow({"MODEL.ROI_BOX_HEAD.NAME", "''"}, {"FastRCNNConvFCHead"});

    allow({"MODEL.RESNETS.NORM", "FrozenBN"}, batch_norms());
    allow_norm_or_none("MODEL.FPN.NORM");
    allow_norm_or_none("MODEL.ROI_BOX_HEAD.NORM");

    with_value({"MODEL.RESNETS.DEFORM_ON_PER_STAGE", "[]"}, [](const Datum& stages) {
      for (const Datum& on : stages.as_list()) {
        if (on.as_bool()) fail(Code::kUnsupported, "Boxcar runs no deformable convolutions");
      }
    });
    if (flag({"TEST.AUG.ENABLED", "False"})) {
      checkpoint_.warnings.emplace_back(
          "config.yaml has TEST.AUG.ENABLED; like DefaultPredictor, Boxcar does not augment");
    }
    copy("downsample_in_bottleneck", {"MODEL.RESNETS.STRIDE_IN_1X1", "True"});
    copy("fpn_fuse_type", {"MODEL.FPN.FUSE_TYPE", "sum"});
  }

  void read_input() {
    const Key format{"INPUT.FORMAT", "BGR"};
    if (given_.find("channel_order") == nullptr) allow(format, {"BGR", "RGB"});
    copy("channel_order", format, [](const Datum& name) {
      return Datum::string(name.as_string() == "BGR" ? "bgr" : "rgb");
    });
    copy("image_mean", {"MODEL.PIXEL_MEAN", "[103.53, 116.28, 123.675]"});
    copy("image_std", {"MODEL.PIXEL_STD", "[1, 1, 1]"});

    const Key size{"INPUT.MIN_SIZE_TEST", "800"};
    const bool resizes = given_.find("min_size") != nullptr ||
                         given_.find("fixed_size") != nullptr ||
                         with_value(size, [](const Datum& side) { return side.as_number() != 0; });
    set("do_resize", Datum::boolean(resizes));
    if (resizes) copy("min_size", size);
    copy("max_size", {"INPUT.MAX_SIZE_TEST", "1333"});
  }

  void read_proposal_generator() {
    const Key features{"MODEL.RPN.IN_FEATURES", "[res4]"};
    const size_t levels = with_value(features, [](const Datum& names) {
      require(names.as_list().size() <= 8, "a pyramid has no more than 8 levels");
      return names.as_list().size();
    });
    const auto spread = [&](const Datum& value) { return for_each_level(value, levels); };
    copy("rpn_in_features", features);
    copy("anchor_sizes", {"MODEL.ANCHOR_GENERATOR.SIZES", "[32, 64, 128, 256, 512]"}, spread);
    copy("aspect_ratios", {"MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS", "[0.5, 1, 2]"}, spread);
    copy("anchor_offset", {"MODEL.ANCHOR_GENERATOR.OFFSET", "0"});
    copy("rpn_bbox_reg_weights", {"MODEL.RPN.BBOX_REG_WEIGHTS", "[1, 1, 1, 1]"});
    copy("rpn_pre_nms_top_n_test", {"MODEL.RPN.PRE_NMS_TOPK_TEST", "6000"});
    copy("rpn_post_nms_top_n_test", {"MODEL.RPN.POST_NMS_TOPK_TEST", "1000"});
    copy("rpn_nms_thresh", {"MODEL.RPN.NMS_THRESH", "0.7"});
    copy("rpn_min_box_size", {"MODEL.PROPOSAL_GENERATOR.MIN_SIZE", "0"});
  }

  void read_pooler(const std::string& prefix, const std::string& section) {
    const Key type{section + "POOLER_TYPE", "ROIAlignV2"};
    if (given_.find(prefix + "pooler_type") == nullptr) allow(type, {"ROIAlignV2", "ROIAlign"});
    copy(prefix + "pooler_type", type);
    copy(prefix + "sampling_ratio", {section + "POOLER_SAMPLING_RATIO", "0"});
  }

  void read_roi_heads() {
    read_pooler("", "MODEL.ROI_BOX_HEAD.");
    copy("featmap_names", {"MODEL.ROI_HEADS.IN_FEATURES", "[res4]"});
    copy("bbox_reg_weights", {"MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS", "[10, 10, 5, 5]"});
    copy("use_sigmoid_ce", {"MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE", "False"});
    copy("box_score_thresh", {"MODEL.ROI_HEADS.SCORE_THRESH_TEST", "0.05"});
    copy("box_nms_thresh", {"MODEL.ROI_HEADS.NMS_THRESH_TEST", "0.5"});
    copy("box_detections_per_img", {"TEST.DETECTIONS_PER_IMAGE", "100"}, [](const Datum& most) {
      return most.as_number() < 0 ? Datum::number(kMostBoxes) : most;  // Below 0 means all.
    });
  }

  /// `capitals` are the head's name in the config, and `stock` is its one class that Boxcar runs.
  void read_other_head(const std::string& head, const std::string& capitals, const char* stock) {
    if (!wants_head(given_, head)) return;
    const std::string key = head + "_on";
    if (given_.find(key) == nullptr && !flag({cat("MODEL.", capitals, "_ON"), "False"})) {
      // detectron2 passes over the weights of a head that is off.
      const auto is_its = [modules = cat("roi_heads.", head, '_')](const auto& entry) {
        return entry.first.find(modules) != std::string::npos;
      };
      if (std::ranges::any_of(checkpoint_.weights, is_its)) set(key, Datum::boolean(false));
      return;
    }
    set(key, Datum::boolean(true));
    const std::string section = cat("MODEL.ROI_", capitals, "_HEAD.");
    try {
      allow({section + "NAME", stock}, {stock});
      allow_norm_or_none(section + "NORM");
      read_pooler(head + "_", section);
      copy(head + "_pooler_resolution", {section + "POOLER_RESOLUTION", "14"});
    } catch (const Error& error) {
      fail(error.code(), error.what(), or_without(head));
    }
  }

  /// A config has no names for its classes, only those of its datasets.
  void read_classes() {
    const Tensor* biases = find_weight(checkpoint_.weights, "box_predictor.cls_score.bias");
    if (biases == nullptr) return;
    const int64_t classes = biases->type.elements() - 1;
    const int64_t stated = with_value({"MODEL.ROI_HEADS.NUM_CLASSES", "80"},
                                      [](const Datum& count) { return count.as_int(0, 1 << 30); });
    require(stated == classes || !config_.find("MODEL.ROI_HEADS.NUM_CLASSES"),
            "MODEL.ROI_HEADS.NUM_CLASSES is ", stated, ", but the weights have ", classes,
            " classes; put this model's own config beside them, or correct that key");
    const std::string dataset = with_value({"DATASETS.TRAIN", "[]"}, [](const Datum& names) {
      return names.is_list() && !names.as_list().empty() ? names.as_list()[0].as_string() : "";
    });
    if (dataset.starts_with("coco_201") && classes == std::ssize(contiguous_coco_labels())) {
      set("labels", Datum::strings(contiguous_coco_labels()));
    } else if (dataset.starts_with("keypoints_coco_201") && classes == 1) {
      set("labels", Datum::strings({"person"}));
      const Tensor* points = find_weight(checkpoint_.weights, "score_lowres.bias");
      if (points != nullptr && points->type.elements() == 17)
        set("keypoint_names", Datum::string("coco"));
    }
  }

  const ConfigFiles& config_;
  const Settings& given_;
  Checkpoint& checkpoint_;
};

}  // namespace

void read_config_files(ModelFolder& folder, const Settings& given, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find(kConfigYaml);
  if (!path) return;
  const ConfigFiles config(folder, kConfigYaml);
  with_context(quote_path(*path), [&] {
    if (config.find("MODEL")) return Reader(config, given, checkpoint).read();
    // Such a model seldom has the zoo's defaults, so they are not assumed without being asked for.
    const std::optional<Datum> model = config.find("model");
    if (model && model->is_map() && model->find("_target_") != nullptr &&
        given.find("architecture") == nullptr) {
      fail(Code::kUnsupported,
           "this is a LazyConfig, which Boxcar does not read; give its settings in model.yaml, "
           "along with `architecture: detectron2`");
    }
    checkpoint.warnings.push_back("ignoring " + quote_path(*path) + ", which has no MODEL section");
  });
}

}  // namespace boxcar::detectron2
