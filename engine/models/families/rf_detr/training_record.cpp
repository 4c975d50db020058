#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/models/checkpoint/weights_file.h"
#include "engine/models/families/rf_detr/rf_detr.h"
#include "engine/models/settings/coco_labels.h"

// What the rfdetr package saves beside the weights. Its newer releases describe the model in
// `model_config`, and the training in `args`. The older ones have both in `args`.

namespace boxcar::rf_detr {
namespace {

class Record {
 public:
  Record(const Pickled& root, TorchFile& file)
      : file_(file),
        config_(root["model_config"]),
        // The package's converter to Lightning's format renames them.
        arguments_(root["args"].is_none() ? root["hyper_parameters"] : root["args"]) {}

  /// Null if it is in neither place.
  Datum operator[](std::string_view key) const {
    for (const Pickled* place : {&config_, &arguments_}) {
      const Pickled& value = place->keyed ? (*place)[key] : place->attribute(key);
      if (!value.is_none()) return with_context(key, [&] { return to_datum(value, file_); });
    }
    return {};
  }

  /// Whether a release wrote it that trained on the data set's own category ids.
  bool is_older() const {
    return config_.is_none() && !arguments_.attribute("resolution").is_none();
  }

 private:
  TorchFile& file_;
  const Pickled& config_;
  const Pickled& arguments_;
};

void refuse_other_networks(const Record& record) {
  for (const char* key : {"two_stage", "bbox_reparam", "lite_refpoint_refine"}) {
    const Datum value = record[key];
    if (value.is_null() || with_context(key, [&] { return value.as_bool(); })) continue;
    fail(Code::kUnsupported, "this RF-DETR was trained with ", key,
         "=False, which no stock size has; export it with model.export(), and give Boxcar the "
         ".onnx file");
  }
  const Datum encoder = record["encoder"];
  if (encoder.is_null()) return;
  const std::string name = encoder.to_string();
  if (name.find("dinov2") == std::string::npos || name.find("windowed") == std::string::npos) {
    fail(Code::kUnsupported, "its encoder is ", quote(name),
         ", and Boxcar builds RF-DETR on a windowed DINOv2; export it with model.export(), and "
         "give Boxcar the .onnx file");
  }
}

size_t count_classes(const NamedTensors& weights) {
  const auto bias = std::ranges::find_if(weights, [](const auto& entry) {
    return ("." + entry.first).ends_with(".class_embed.bias");
  });
  return bias == weights.end() ? 0 : bias->second.type.elements();
}

/// The package counts the names from 0, and has one more class than it trains. Only COCO's names
/// on a wider head keep COCO's own ids. Its older releases count from 1, as Roboflow's data sets
/// do.
std::vector<std::string> labels_of(const Datum& value, bool is_older, Checkpoint& checkpoint) {
  const size_t classes = count_classes(checkpoint.weights);
  std::vector<std::string> names;
  const std::vector<Datum> items = value.is_list() ? value.as_list() : std::vector{value};
  names.reserve(items.size());
  for (const Datum& item : items) names.push_back(item.as_string());
  if (names.empty()) return names;
  if (is_older && classes == names.size() + 1) {
    names.insert(names.begin(), "__background__");
    checkpoint.warnings.emplace_back(
        "counting its class_names from 1, as rfdetr did up to release 1.4.1; if the data set's ids "
        "start at 0, give `labels`, with one more name at the end");
  }
  if (classes > names.size() + 1 && names == contiguous_coco_labels()) names = coco_labels();
  names.resize(std::min(names.size(), classes));
  names.reserve(classes);
  while (names.size() < classes) {
    names.push_back(names.size() + 1 == classes ? "__background__" : cat(names.size()));
  }
  return names;
}

}  // namespace

void read_training_record(const Pickled& root, TorchFile& file, const Settings& given,
                          Checkpoint& checkpoint) {
  const Record record(root, file);
  refuse_other_networks(record);
  const auto set = [&](std::string_view key, Datum value) {
    if (!value.is_null()) checkpoint.settings.set(key, std::move(value), Source::kFound);
  };
  for (const char* key : {"num_windows", "out_feature_indexes", "sa_nheads", "ca_nheads",
                          "dec_layers", "num_queries"}) {
    set(key, record[key]);
  }
  set("box_detections_per_img", record["num_select"]);
  if (const Datum side = record["resolution"]; !side.is_null()) {
    set("fixed_size", Datum::list({side, side}));
    // A record with the resolution describes the whole model, so the rest is the package's own.
    set("architecture", Datum::string("rf_detr"));
  }

  if (given.find("labels") == nullptr) {
    if (const Datum names = record["class_names"]; !names.is_null()) {
      const std::vector<std::string> labels = with_context(
          "class_names", [&] { return labels_of(names, record.is_older(), checkpoint); });
      if (!labels.empty()) set("labels", Datum::strings(labels));
    }
  }
  if (root["ema_model"].entries() > 0 && weights_key(given).empty()) {
    checkpoint.warnings.emplace_back(
        "using the weights under 'model', as the rfdetr package does; for their moving average, "
        "use --set weights_key=ema_model");
  }
}

}  // namespace boxcar::rf_detr
