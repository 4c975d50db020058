#include "engine/models/onnx/configs/found_settings.h"

#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/onnx/onnx_model.h"
#include "engine/formats/onnx/python_names.h"
#include "engine/formats/text/json.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/settings/preprocessor_config.h"

namespace boxcar {
namespace {

/// From a list, or from a mapping of the ids 0, 1, 2 and so on.
Datum labels_from(const Datum& names) {
  if (names.is_list()) return names;
  std::vector<std::string> labels;
  for (size_t id = 0; id < names.keys().size(); ++id) {
    const Datum* name = names.find(cat(id));
    labels.push_back(name != nullptr ? name->as_string() : cat(id));
  }
  return Datum::strings(labels);
}

/// Ultralytics has a list for each class. Null unless they are all the same, and fit the `shape`.
Datum ultralytics_keypoint_names(const Datum& by_class, const Datum& shape) {
  if (!by_class.is_map() || by_class.keys().empty() || !shape.is_list() || shape.as_list().empty())
    return {};
  const Datum& names = *by_class.find(by_class.keys()[0]);
  const auto has_the_same = [&](const std::string& key) {
    return by_class.find(key)->to_string() == names.to_string();
  };
  const bool fit = names.is_list() && cat(names.as_list().size()) == shape.as_list()[0].to_string();
  return fit && std::ranges::all_of(by_class.keys(), has_the_same) ? names : Datum();
}

/// One of transformers' detectors, and what its image processor does.
struct DetectorType {
  std::string_view model_type;
  const char* form;
  const char* processor_defaults = "{}";  ///< Where they are not DETR's.
  const char* settings = "{}";            ///< What its code fixes.
};

constexpr const char* kSquare =
    "{size: {height: 640, width: 640}, do_normalize: false, do_pad: false}";
constexpr const char* kBestHundred = "{box_detections_per_img: 100}";
constexpr std::array kDetectors = {
    DetectorType{"detr", "detr"},
    DetectorType{"table-transformer", "detr"},
    DetectorType{"yolos", "detr", "{}", "{size_divisible: 16}"},
    DetectorType{"conditional_detr", "rt_detr", "{}", kBestHundred},
    DetectorType{"dab-detr", "rt_detr", "{}", kBestHundred},
    DetectorType{"deformable_detr", "rt_detr", "{}", kBestHundred},
    DetectorType{"lw_detr", "rt_detr", "{}", kBestHundred},
    DetectorType{"rf_detr", "rt_detr", "{}", "{interpolation: float-bilinear}"},
    DetectorType{"rt_detr", "rt_detr", kSquare},
    DetectorType{"rt_detr_v2", "rt_detr", kSquare},
    DetectorType{"d_fine", "rt_detr", kSquare},
    DetectorType{"deimv2", "rt_detr", kSquare},
};

/// `map`, and the entries of `defaults` that it lacks.
Datum with_defaults(const Datum& map, const Datum& defaults) {
  std::vector<std::string> keys;
  std::vector<Datum> values;
  for (const Datum* from : {&map, &defaults}) {
    for (const std::string& key : from->keys()) {
      if (find_set(*from, key) == nullptr || (from != &map && find_set(map, key) != nullptr))
        continue;
      keys.push_back(key);
      values.push_back(*from->find(key));
    }
  }
  return Datum::map(std::move(keys), std::move(values));
}

void read_processor(const DetectorType& detector, const Datum& steps, Source source,
                    Settings& settings) {
  Checkpoint read;
  read_preprocessor_config(with_defaults(steps, parse_yaml(detector.processor_defaults)), read);
  for (const auto& [key, setting] : read.settings.all()) {
    if (key != "do_resize" && !setting.value.is_null()) settings.set(key, setting.value, source);
  }
  const char* resize = !read.settings.find("do_resize")->as_bool()   ? "none"
                       : read.settings.find("fixed_size")->is_null() ? "shortest_edge"
                                                                     : "stretch";
  settings.set("resize", Datum::string(resize), source);
}

/// For a folder whose config.json is missing, or is not a detector's. The processor names itself.
void read_lone_processor(ModelFolder& folder, Settings& settings) {
  const std::optional<std::filesystem::path> file = folder.find("preprocessor_config.json");
  if (!file) return;
  const Datum steps = read_json_file(*file);
  with_context(quote_path(*file), [&] {
    const Datum* type = find_processor_class(steps);
    const std::string name = type != nullptr ? type->as_string() : "";
    const DetectorType kind{.processor_defaults = name.starts_with("RTDetr") ? kSquare : "{}"};
    if (name.starts_with("Detr") || name.starts_with("RTDetr") || name.starts_with("ViTImage"))
      read_processor(kind, steps, Source::kFound, settings);
  });
}

}  // namespace

void read_onnx_metadata(Checkpoint& checkpoint) {
  const std::map<std::string, std::string>& metadata = checkpoint.onnx->metadata;
  if (!metadata.contains("names") || !metadata.contains("stride")) return;
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  // Python's way to print numbers and lists of them is also YAML.
  const auto value = [&](const char* key) {
    return with_context(key, [&] { return parse_yaml(text(key)); });
  };
  const auto set = [&](const char* key, Datum found) {
    checkpoint.settings.set(key, std::move(found), Source::kFound);
  };
  if (text("task") == "pose" && text("kpt_shape").empty()) {
    checkpoint.warnings.emplace_back(
        "the metadata does not say how many keypoints there are; for those, set `output_details: "
        "keypoints` and keypoint_shape");
  } else if (text("task") == "pose") {
    set("keypoint_shape", value("kpt_shape"));
    const Datum names = ultralytics_keypoint_names(value("kpt_names"), value("kpt_shape"));
    if (!names.is_null()) set("keypoint_names", names);
  }

  set("labels",
      with_context("names", [&] { return labels_from(parse_python_names(text("names"))); }));
  checkpoint.onnx->classes = std::ssize(checkpoint.settings.find("labels")->as_list());
  const Datum size = value("imgsz");
  const bool sized = size.is_list() && size.as_list().size() == 2;
  if (sized) set("fixed_size", Datum::list({size.as_list()[1], size.as_list()[0]}));
  checkpoint.onnx->defaults_are_found = true;
  if (text("channels") == "4") {
    // Ultralytics gives the network such an image as OpenCV reads it unchanged.
    set("channel_order", Datum::string("bgr"));
    set("exif_orientation", Datum::string("ignore"));
  }
  if (text("task") == "classify") {
    if (!sized) return;
    const std::string side = size.as_list()[0].to_string();
    set("transforms",
        parse_yaml(cat("[{resize: {size: ", side, "}}, {center_crop: {size: ", side, "}}]")));
    return;
  }
  checkpoint.onnx->stride = static_cast<int>(value("stride").as_int(1, 1024));
}

void read_transformers_files(ModelFolder& folder, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find(kConfigJson);
  if (checkpoint.onnx->defaults_are_found) return;
  Datum config;
  try {
    if (path) config = read_json_file(*path);
  } catch (const Error& error) {
    if (folder.find("preprocessor_config.json")) throw;
    checkpoint.warnings.push_back(cat("ignoring ", error.what()));
  }
  // Training scripts write files of that name too.
  if (!config.is_map() || config.find("model_type") == nullptr)
    return read_lone_processor(folder, checkpoint.settings);
  std::string type;
  with_context(quote_path(*path), [&] {
    type = config.find("model_type")->as_string();
    if (const Datum* names = find_set(config, "id2label")) {
      checkpoint.settings.set("labels", labels_from(*names), Source::kFound);
    }
  });
  const auto* detector = std::ranges::find(kDetectors, type, &DetectorType::model_type);
  if (detector == kDetectors.end()) return read_lone_processor(folder, checkpoint.settings);
  Settings& settings = checkpoint.settings;
  settings.set("output_form", Datum::string(detector->form), Source::kFound);

  if (const std::optional<std::filesystem::path> file = folder.find("preprocessor_config.json")) {
    const Datum steps = read_json_file(*file);
    with_context(quote_path(*file),
                 [&] { read_processor(*detector, steps, Source::kFound, settings); });
    checkpoint.onnx->defaults_are_found = true;
  } else if (detector->form == std::string_view("rt_detr") &&
             detector->processor_defaults != std::string_view(kSquare)) {
    // Its stock steps are DETR's, and not those of its form.
    read_processor(*detector, Datum::map({}, {}), Source::kAssumed, settings);
  }
  const Datum fixed = parse_yaml(detector->settings);
  for (const std::string& key : fixed.keys()) settings.set(key, *fixed.find(key), Source::kFound);
}

}  // namespace boxcar
