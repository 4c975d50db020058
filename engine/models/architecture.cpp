#include "engine/models/architecture.h"

#include <utility>

#include "engine/models/coco_labels.h"
#include "engine/models/recognition.h"

namespace boxcar {
namespace {

void refuse_foreign_settings(const Settings& settings, Family family) {
  for (const SettingKey& key : setting_keys()) {
    if (key.family != Family::kAny && key.family != family && settings.find(key.name) != nullptr) {
      fail(Code::kInvalidArgument, key.name, " is not a setting of ",
           family == Family::kDetr ? "DETR" : "Faster R-CNN", ", which this model is; remove it");
    }
  }
}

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

/// The sizes in `input` are the architecture's defaults.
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
}

std::vector<std::string> read_labels(SettingsReader& settings, Family family, int64_t classes) {
  if (!settings.has("labels") && classes == std::ssize(coco_labels())) {
    settings.record("labels", Datum::strings(coco_labels()), Source::kAssumed);
  }
  std::vector<std::string> labels;
  if (!settings.has("labels")) {
    for (int64_t id = 0; id < classes; ++id) labels.push_back(cat(id));
    return labels;
  }
  settings.read("labels", {}, [&](const Datum& value) {
    for (const Datum& label : value.as_list()) labels.push_back(label.as_string());
    require(std::ssize(labels) == classes, "the model has ", classes, " classes, but there are ",
            labels.size(), " labels; give one for each id",
            family == Family::kFasterRcnn ? ", starting with the background" : "");
  });
  return labels;
}

void refuse_assumptions(const Settings& settings, const std::string& architecture) {
  std::vector<std::string> assumed;
  for (const auto& [key, setting] : settings.all()) {
    if (setting.source == Source::kAssumed) assumed.push_back(key);
  }
  require(assumed.empty(), "--strict refuses to assume ", join(assumed),
          "; give them in model.yaml or with --set",
          settings.find("architecture") != nullptr
              ? ""
              : cat(", or take the stock ones with --set architecture=", architecture));
}

}  // namespace

DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict) {
  Weights weights(std::move(tensors));
  const Family family = recognise(weights);
  refuse_foreign_settings(settings, family);

  GraphBuilder graph;
  // The example is of a usual size, since a backend chooses its algorithms by it.
  const DetectorInputs inputs = {graph.input("images", f32({1, 3, 512, 512})),
                                 graph.input("sizes", i32({1, 2})),
                                 graph.input("thresholds", f32({1}))};
  SettingsReader reader(settings);
  Layers nn(graph, weights, reader);
  DetectorInfo info;
  Network network = family == Family::kDetr ? build_detr(nn, reader, inputs, info)
                                            : build_faster_rcnn(nn, reader, inputs, info);
  if (reader.has("class_agnostic_nms_thresh")) {
    const NmsAcrossClasses nms{reader.fraction("class_agnostic_nms_thresh", 0)};
    network.detections = graph.nodes("class_agnostic_nms", nms, network.detections);
  }
  read_input(reader, info.input);
  info.labels = read_labels(reader, family, network.classes);

  if (strict) refuse_assumptions(settings, info.architecture);
  if (const std::vector<std::string> unused = weights.unused(); !unused.empty()) {
    info.warnings.push_back(cat("weights that the detector does not use: ", join_some(unused)));
  }
  info.parameters = weights.taken_elements();
  info.settings = std::move(settings);
  return {std::move(graph).finish(network.detections), std::move(info)};
}

}  // namespace boxcar
