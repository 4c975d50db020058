#include "engine/formats/onnx/found_settings.h"

#include <algorithm>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/formats/text/yaml.h"
#include "engine/formats/transformers/preprocessor_config.h"
#include "engine/models/onnx/onnx_model.h"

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

bool mentions_rt_detr(std::string text) {
  std::erase(text, '-');
  return lower_case(text).find("rtdetr") != std::string::npos;
}

}  // namespace

void read_onnx_metadata(Checkpoint& checkpoint) {
  const std::map<std::string, std::string>& metadata = checkpoint.onnx->metadata;
  if (!metadata.contains("names") || !metadata.contains("stride")) return;
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  // Python's way to print lists and dictionaries of numbers and strings is also YAML.
  const auto value = [&](const char* key) {
    return with_context(key, [&] { return parse_yaml(text(key)); });
  };
  const auto set = [&](const char* key, Datum found) {
    checkpoint.settings.set(key, std::move(found), Source::kFound);
  };
  if (text("task") == "obb") {
    fail(Code::kUnsupported, "this model gives rotated boxes, and Boxcar serves upright ones only");
  }
  if (mentions_rt_detr(text("description"))) {
    fail(Code::kUnsupported,
         "Ultralytics' RT-DETR has an output that Boxcar does not read; export transformers' "
         "RT-DETR");
  }
  if (text("task") == "segment" || text("task") == "pose") {
    checkpoint.warnings.push_back("this is a " + text("task") +
                                  " model; only its boxes are served");
  }

  set("labels", labels_from(value("names")));
  checkpoint.onnx->classes = std::ssize(checkpoint.settings.find("labels")->as_list());
  set("image_mean", Datum::numbers({0, 0, 0}));
  set("image_std", Datum::numbers({1, 1, 1}));
  set("rescale_factor", Datum::number(1.0 / 255));
  set("channel_order", Datum::string("rgb"));
  const Datum size = value("imgsz");
  const bool sized = size.is_list() && size.as_list().size() == 2;
  if (sized) set("fixed_size", Datum::list({size.as_list()[1], size.as_list()[0]}));
  checkpoint.onnx->defaults_are_found = true;
  if (text("task") == "classify") {
    if (!sized) return;
    const std::string side = size.as_list()[0].to_string();
    set("transforms",
        parse_yaml(cat("[{resize: {size: ", side, "}}, {center_crop: {size: ", side, "}}]")));
    return;
  }
  checkpoint.onnx->stride = static_cast<int>(value("stride").as_int(1, 1024));
  if (text("end2end") == "True" || text("args").find("'nms': True") != std::string::npos) {
    set("output_form", Datum::string("yolo_end2end"));
  }
}

void read_transformers_files(ModelFolder& folder, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find(kConfigJson);
  if (!path || checkpoint.onnx->defaults_are_found) return;
  Datum config;
  try {
    config = read_json_file(*path);
  } catch (const Error& error) {
    checkpoint.warnings.push_back(cat("ignoring ", error.what()));
  }
  // Training scripts write files of that name too.
  if (!config.is_map() || config.find("model_type") == nullptr) return;
  std::string type;
  with_context(quote_path(*path), [&] {
    type = config.find("model_type")->as_string();
    if (const Datum* names = find_set(config, "id2label")) {
      checkpoint.settings.set("labels", labels_from(*names), Source::kFound);
    }
  });
  const bool real_time = type.starts_with("rt_detr") || type == "d_fine";
  if (type != "detr" && !real_time) return;
  checkpoint.settings.set("output_form", Datum::string(real_time ? "rt_detr" : "detr"),
                          Source::kFound);

  const std::optional<std::filesystem::path> processor = folder.find("preprocessor_config.json");
  if (!processor) return;
  Checkpoint read;
  const Datum steps = read_json_file(*processor);
  with_context(quote_path(*processor), [&] { read_preprocessor_config(steps, read); });
  for (const auto& [key, setting] : read.settings.all()) {
    if (key != "do_resize") checkpoint.settings.set(key, setting.value, Source::kFound);
  }
  const char* resize = !read.settings.find("do_resize")->as_bool()   ? "none"
                       : read.settings.find("fixed_size")->is_null() ? "shortest_edge"
                                                                     : "stretch";
  checkpoint.settings.set("resize", Datum::string(resize), Source::kFound);
  checkpoint.onnx->defaults_are_found = true;
}

}  // namespace boxcar
