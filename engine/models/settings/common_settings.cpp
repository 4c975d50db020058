#include "engine/models/settings/common_settings.h"

#include <algorithm>

#include "engine/models/settings/coco_labels.h"

namespace boxcar {
namespace {

/// One number for all channels, or one for each.
std::array<float, 3> parse_channels(const Datum& value, double least) {
  const std::vector<Datum> items = value.is_list() ? value.as_list() : std::vector{value};
  require(items.size() == 1 || items.size() == 3, "expected a number for each of R, G and B");
  std::array<float, 3> channels{};
  for (size_t c = 0; c < 3; ++c) {
    channels[c] = static_cast<float>(items[c % items.size()].as_number(least, 1e6));
  }
  return channels;
}

/// The user has said whose names they are, and the count of classes tells how they are numbered.
std::vector<std::string> named_labels(const std::string& name, BackgroundLabel background,
                                      int64_t classes) {
  require(name == "coco", "expected a list of names, or coco; got ", quote(name));
  if (classes == std::ssize(coco_labels())) return coco_labels();
  std::vector<std::string> labels = contiguous_coco_labels();
  if (background == BackgroundLabel::kFirst) labels.insert(labels.begin(), coco_labels()[0]);
  require(classes == std::ssize(labels), "coco names ", labels.size(), " or ", coco_labels().size(),
          " classes, but the model has ", classes, "; give a list with a name for each id");
  return labels;
}

}  // namespace

SettingKeys common_keys() {
  return {"labels",
          "keypoint_names",
          "skeleton",
          "transforms",
          "exif_orientation",
          "image_bits",
          "channel_order",
          "min_size",
          "max_size",
          "fixed_size",
          "image_mean",
          "image_std",
          "box_score_thresh",
          "box_detections_per_img",
          "class_agnostic_nms_thresh",
          "tile",
          "tile_overlap",
          "batching"};
}

SettingKeys checkpoint_keys() {
  return {"architecture", "batch_norm_eps", "weights_key", "ignore_weights"};
}

void refuse_foreign_settings(const Settings& settings, const SettingKeys& own,
                             std::string_view model) {
  const SettingKeys common = common_keys();
  for (const auto& [key, setting] : settings.all()) {
    require(std::ranges::count(common, key) + std::ranges::count(own, key) > 0, key,
            " is not a setting of ", model, ", which this model is; remove it");
  }
}

void check_architecture(SettingsReader& settings, const std::vector<std::string>& names) {
  settings.optional("architecture", [&](const Datum& name) { return parse_choice(name, names); });
}

void read_input(SettingsReader& settings, InputSpec& input) {
  input.fixed_size = settings.size("fixed_size");
  if (!input.fixed_size && !input.fit_size && input.do_resize) {
    // Given several sizes to train at, torchvision tests at the last.
    input.min_size =
        settings.read("min_size", Datum::number(input.min_size), [](const Datum& value) {
          const bool several = value.is_list() && !value.as_list().empty();
          return static_cast<int>(
              (several ? value.as_list().back() : value).as_int(1, kLongestSide));
        });
    input.max_size = settings.integer("max_size", input.max_size, 1, 1 << 30);
  }
  input.mean = settings.read("image_mean", Datum::numbers({0.485, 0.456, 0.406}),
                             [](const Datum& value) { return parse_channels(value, -1e6); });
  input.deviation = settings.read("image_std", Datum::numbers({0.229, 0.224, 0.225}),
                                  [](const Datum& value) { return parse_channels(value, 1e-6); });
  input.transforms =
      settings.optional("transforms", [](const Datum& steps) { return steps; }).value_or(Datum());
  input.apply_exif_orientation = !settings.has("exif_orientation") ||
                                 settings.choice("exif_orientation", {"apply", "ignore"}) == 0;
  if (settings.has("image_bits")) settings.integer("image_bits", 16, 8, 16);
  input.bgr =
      settings.has("channel_order") && settings.choice("channel_order", {"rgb", "bgr"}) == 1;

  // A fourth channel is prepared as a grey image of its own, so the steps must treat all alike.
  const auto is_one_number = [](const std::array<float, 3>& values) {
    return std::ranges::count(values, values[0]) == 3;
  };
  require(!input.four_channels || (is_one_number(input.mean) && is_one_number(input.deviation) &&
                                   input.transforms.is_null()),
          "a model of four channels takes one number each for image_mean and image_std, and no "
          "transforms; put any other step into an ONNX export of it");
}

std::vector<std::string> read_labels(SettingsReader& settings, BackgroundLabel background,
                                     int64_t classes) {
  std::vector<std::string> labels;
  if (!settings.has("labels")) {
    for (int64_t id = 0; id < classes; ++id) labels.push_back(cat(id));
    return labels;
  }
  settings.read("labels", {}, [&](const Datum& value) {
    if (value.kind() == Datum::Kind::kString) {
      labels = named_labels(value.as_string(), background, classes);
      return;
    }
    for (const Datum& label : value.as_list()) labels.push_back(label.as_string());
    require(std::ssize(labels) == classes, "the model has ", classes, " classes, but there are ",
            labels.size(), " labels; give one for each id",
            background == BackgroundLabel::kFirst ? ", starting with the background" : "",
            background == BackgroundLabel::kLeftOut ? ", and none for the background" : "",
            ", in model.yaml or labels.txt");
  });
  return labels;
}

void read_keypoint_names(SettingsReader& settings, DetailSpec& details) {
  if (details.keypoints == 0) {
    for (const char* key : {"keypoint_names", "skeleton"})
      require(!settings.is_given(key), key, ": this model gives no keypoints; remove it");
    return;
  }
  if (settings.has("keypoint_names")) {
    settings.read("keypoint_names", {}, [&](const Datum& value) {
      DetailSpec coco;
      name_coco_keypoints(coco);
      std::vector<std::string> names = coco.keypoint_names;
      if (value.is_list()) {
        names.resize(value.as_list().size());
        std::ranges::transform(value.as_list(), names.begin(), &Datum::as_string);
      } else {
        require(value.as_string() == "coco", "expected a list of names, or coco; got ",
                quote(value.as_string()));
      }
      require(std::ssize(names) == details.keypoints, "the model has ", details.keypoints,
              " keypoints, but there are ", names.size(), " names; give one for each");
      if (names != details.keypoint_names) details.skeleton.clear();  // It joined other points.
      if (names == coco.keypoint_names) details.skeleton = coco.skeleton;
      details.keypoint_names = std::move(names);
    });
  }
  if (settings.has("skeleton")) {
    settings.read("skeleton", {}, [&](const Datum& limbs) {
      details.skeleton.clear();
      details.skeleton.reserve(limbs.as_list().size());
      for (const Datum& limb : limbs.as_list()) {
        require(limb.is_list() && limb.as_list().size() == 2,
                "expected pairs of keypoints, counted from 0, such as [[0, 1], [1, 2]]");
        const auto end = [&](size_t i) {
          return static_cast<int>(limb.as_list()[i].as_int(0, details.keypoints - 1));
        };
        details.skeleton.push_back({end(0), end(1)});
      }
    });
  }
}

std::optional<float> read_nms_across_classes(SettingsReader& settings) {
  if (!settings.has("class_agnostic_nms_thresh")) return std::nullopt;
  return settings.fraction("class_agnostic_nms_thresh", 0);
}

void refuse_assumptions(const Settings& settings, const std::string& architecture) {
  std::vector<std::string> assumed;
  for (const auto& [key, setting] : settings.all()) {
    if (setting.source == Source::kAssumed) assumed.push_back(key);
  }
  require(assumed.empty(), "--strict refuses to assume ", join(assumed),
          "; give them in model.yaml or with --set",
          architecture.empty() || settings.find("architecture") != nullptr
              ? ""
              : cat(", or take the stock ones with --set architecture=", architecture));
}

}  // namespace boxcar
