#include "engine/models/families/network.h"
#include "engine/models/families/retinanet/retinanet.h"
#include "engine/models/parts/anchors.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/torchvision_backbone.h"

namespace boxcar::retinanet {
namespace {

constexpr const char* kClassifier = "head.classification_head.";
constexpr const char* kRegressor = "head.regression_head.";

/// Three sizes to an octave, rounded down.
Datum stock_anchor_sizes() {
  return Datum::list({Datum::numbers({32, 40, 50}), Datum::numbers({64, 80, 101}),
                      Datum::numbers({128, 161, 203}), Datum::numbers({256, 322, 406}),
                      Datum::numbers({512, 645, 812})});
}

/// One of the head's two stacks of convolutions, which every level goes through.
class Tower {
 public:
  Tower(Layers& nn, SettingsReader& settings, const std::string& prefix, const char* last)
      : nn_(nn),
        layers_(prefix + "conv"),
        last_(prefix + last),
        depth_(nn.weights.count(layers_)),
        groups_(nn.weights.has(layers_ + ".0.1.weight") &&
                        !nn.weights.has(layers_ + ".0.1.running_var")
                    ? settings.integer("head_norm_groups", 32, 1, 4096)
                    : 0) {}

  bool has_group_norm() const { return groups_ > 0; }

  ValueId operator()(ValueId x) const {
    for (int i = 0; i < depth_; ++i) {
      const std::string layer = cat(layers_, '.', i);
      if (!has_group_norm()) {
        x = nn_.conv_norm(layer, x, Activation::kRelu);
        continue;
      }
      x = nn_.graph.node(
          layer + ".1", GroupNorm{.groups = groups_},
          {nn_.conv(layer + ".0", x, {.before_norm = true}), nn_.parameter(layer + ".1.weight", 1),
           nn_.parameter(layer + ".1.bias", 1)});
      x = nn_.activate(layer, x);
    }
    return nn_.conv(last_, x);
  }

 private:
  Layers& nn_;
  std::string layers_;
  std::string last_;
  int depth_;
  int groups_;  ///< 0 without group norm.
};

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const auto [backbone, levels] = build_torchvision_pyramid(
      nn, settings, inputs.images,
      "export the model with torch.onnx.export(..., dynamo=False) (docs/onnx.md)");
  const Tower classify(nn, settings, kClassifier, "cls_logits");
  const Tower regress(nn, settings, kRegressor, "bbox_reg");

  info.architecture = cat("retinanet_", backbone, "_fpn", classify.has_group_norm() ? "_v2" : "");
  const std::vector<std::string> names = {info.architecture};
  settings.optional("architecture", [&](const Datum& name) { return parse_choice(name, names); });
  if (info.architecture == "retinanet_resnet50_fpn") warn_of_assumed_epsilon(nn, info.warnings);
  info.input.size_divisible = settings.integer("size_divisible", 32, 1, 1024);

  const int64_t per_cell = nn.weights.shape(cat(kRegressor, "bbox_reg.weight"), 4)[0] / 4;
  const int64_t logits = nn.weights.shape(cat(kClassifier, "cls_logits.weight"), 4)[0];
  const BestAnchors best{
      .anchors = read_torchvision_anchors(settings, stock_anchor_sizes(), levels.size(), per_cell),
      .per_level = settings.integer("topk_candidates", 1000, 1, kMostBoxes),
      .coder = settings.read("bbox_reg_weights", Datum::numbers({1, 1, 1, 1}), parse_box_coder)};
  ValueIds operands = {inputs.images, inputs.sizes, inputs.thresholds};
  for (const Level& level : levels)
    operands.insert(operands.end(), {classify(level.map.value), regress(level.map.value)});
  const ValueIds candidates = nn.graph.nodes("best_anchors", best, operands);

  info.score_threshold = settings.fraction("box_score_thresh", 0.05);
  info.max_detections = settings.integer("box_detections_per_img", 300, 1, kMostBoxes);
  const BoxHead head{.nms_threshold = settings.fraction("box_nms_thresh", 0.5),
                     .most = info.max_detections};
  const BoxTables tables{.boxes = candidates[0], .scores = candidates[1], .labels = candidates[2]};
  GraphTail tail(nn.graph.graph(), "nms");
  return {head.append(tail, tables, inputs.sizes, inputs.thresholds),
          logits / per_cell,
          {values_of(levels)}};
}

}  // namespace boxcar::retinanet
