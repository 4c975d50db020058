#include "engine/models/parts/rcnn_details.h"

#include <utility>

namespace boxcar {
namespace {

constexpr size_t kBoxes = 0;
constexpr size_t kLabels = 2;
constexpr size_t kCounts = 3;

/// What is left of a head that has lost some weights would give wrong results.
bool ignores_head(const Datum& ignored, std::string_view head) {
  const std::string modules = ignored.to_string();
  return modules.find(cat("roi_heads.", head, "_head")) != std::string::npos ||
         modules.find(cat("roi_heads.", head, "_predictor")) != std::string::npos;
}

}  // namespace

SettingKeys with_head_settings(SettingKeys keys, SettingKeys pooler) {
  pooler.insert(pooler.end(), {"on", "featmap_names", "pooler_resolution", "sampling_ratio",
                               "canonical_scale", "canonical_level"});
  for (const char* head : {"mask", "keypoint"}) {
    for (const auto& key : pooler) keys.push_back(cat(head, '_', key));
  }
  return keys;
}

bool wants_head(const Settings& given, std::string_view head) {
  const std::string key = cat(head, "_on");
  const Datum* on = given.find(key);
  const Datum* ignored = given.find("ignore_weights");
  return (on == nullptr || on->is_null() || with_context(key, [&] { return on->as_bool(); })) &&
         (ignored == nullptr || !ignores_head(*ignored, head));
}

std::string or_without(std::string_view head) {
  return cat("; to serve the model without its ", head, "s, use --set ", head, "_on=false");
}

bool serves_head(Layers& nn, SettingsReader& settings, std::string_view head,
                 std::vector<std::string>& warnings) {
  const std::string prefix = cat("roi_heads.", head, '_');
  const std::string key = cat(head, "_on");
  const std::optional<bool> on = settings.optional(key, [](const Datum& v) { return v.as_bool(); });
  const std::optional<bool> ignored =
      settings.optional("ignore_weights", [&](const Datum& v) { return ignores_head(v, head); });
  if (!on.value_or(true) || ignored.value_or(false)) {
    nn.weights.discard(prefix);
    return false;
  }
  const bool present = nn.weights.has_prefix(prefix);
  if (on && !present)
    warnings.push_back(cat(key, " is true, but the weights have no ", head, " head"));
  return present;
}

std::string_view kind_of_rcnn(const DetailSpec& details) {
  if (details.masks != MaskKind::kNone) return "maskrcnn";
  return details.keypoints > 0 ? "keypointrcnn" : "fasterrcnn";
}

std::string as_faster_rcnn(std::string architecture) {
  return replaced(replaced(std::move(architecture), "maskrcnn_", "fasterrcnn_"), "keypointrcnn_",
                  "fasterrcnn_");
}

int expect_upsampling(const Weights& weights, std::string_view head, const std::string& module,
                      int64_t side) {
  const std::string name = module + ".weight";
  const Shape filter = weights.has(name) ? weights.shape(name, 4) : Shape(4);
  if (filter[2] != side || filter[3] != side) {
    fail(Code::kUnsupported, "the model's ", head, " head is not the stock one, whose ", module,
         " is a ConvTranspose2d of ", side, 'x', side, or_without(head));
  }
  return static_cast<int>(filter[1]);
}

int read_pooler_resolution(SettingsReader& settings, std::string_view head) {
  return settings.integer(cat(head, "_pooler_resolution"), 14, 1, 256);
}

BuildDetails RcnnHeads::builder(Layers& nn, SettingsReader& settings, const DetailSpec& details,
                                const std::vector<Level>& levels, int64_t classes) const {
  if (details.masks == MaskKind::kNone && details.keypoints == 0) return {};
  return [heads = *this, &nn, &settings, details, levels, classes](const ValueIds& detections) {
    DetailValues values;
    if (details.masks != MaskKind::kNone)
      values.masks = heads.masks(nn, settings, levels, detections, classes);
    if (details.keypoints > 0) values.keypoints = heads.keypoints(nn, settings, levels, detections);
    return values;
  };
}

Survivors::Survivors(Layers& nn, ValueIds detections)
    : nn_(nn),
      detections_(std::move(detections)),
      regions_(nn.graph.nodes("roi_heads.survivors", DetectedRegions{},
                              {detections_[kBoxes], detections_[kCounts]})) {
  nn_.graph.set_live_rows(regions_[2]);
}

Survivors::~Survivors() { nn_.graph.set_live_rows(std::nullopt); }

ValueId Survivors::pool(const std::string& name, const RoiAlign& op,
                        const std::vector<FeatureMap>& levels) {
  ValueIds operands = {regions_[0], regions_[1]};
  for (const FeatureMap& level : levels) operands.push_back(level.value);
  return nn_.graph.node(name, op, operands);
}

ValueId Survivors::masks(ValueId x, const std::string& upsampling, const std::string& predictor,
                         int64_t filters) {
  x = nn_.activate(upsampling, nn_.conv_transpose(upsampling, x, {.stride = 2}));
  const Tensor weight = nn_.weights.take(predictor + ".weight", 4);
  const int64_t channels = nn_.graph.shape(x)[1];
  require(weight.shape() == Shape{filters, channels, 1, 1}, predictor, " has filters of ",
          to_string(weight.shape()), ", where the model's classes and features take ",
          to_string(Shape{filters, channels, 1, 1}), or_without("mask"));
  nn_.graph.set_live_rows(std::nullopt);
  return nn_.graph.node(
      predictor, ClassMasks{},
      {x, nn_.graph.constant(predictor + ".weight", weight.reshaped({filters, channels})),
       nn_.parameter(predictor + ".bias", 1), detections_[kLabels], detections_[kCounts]});
}

ValueId Survivors::keypoints(ValueId x, const std::string& predictor, const HeatmapKeypoints& op) {
  x = nn_.conv_transpose(predictor, x, {.stride = 2, .padding = 1});
  nn_.graph.set_live_rows(std::nullopt);
  return nn_.graph.node("roi_heads.heatmaps_to_keypoints", op,
                        {x, detections_[kBoxes], detections_[kCounts]});
}

}  // namespace boxcar
