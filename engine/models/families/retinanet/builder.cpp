#include "engine/models/families/network.h"
#include "engine/models/families/retinanet/retinanet.h"
#include "engine/models/parts/anchors.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/torchvision_backbone.h"
#include "engine/models/parts/tower.h"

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

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const auto [backbone, levels] = build_torchvision_pyramid(
      nn, settings, inputs.images,
      "export the model with torch.onnx.export(..., dynamo=False) (docs/onnx.md)");
  const Tower classify(nn, settings, cat(kClassifier, "conv"));
  const Tower regress(nn, settings, cat(kRegressor, "conv"));

  info.architecture = cat("retinanet_", backbone, "_fpn", classify.has_group_norm() ? "_v2" : "");
  check_architecture(settings, {info.architecture});
  if (info.architecture == "retinanet_resnet50_fpn") warn_of_assumed_epsilon(nn, info.warnings);
  info.input.size_divisible = settings.integer("size_divisible", 32, 1, 1024);

  const int64_t per_cell = nn.weights.shape(cat(kRegressor, "bbox_reg.weight"), 4)[0] / 4;
  const int64_t logits = nn.weights.shape(cat(kClassifier, "cls_logits.weight"), 4)[0];
  const BestAnchors best{
      .anchors = read_torchvision_anchors(settings, stock_anchor_sizes(), levels.size(), per_cell),
      .per_level = settings.integer("topk_candidates", 1000, 1, kMostBoxes),
      .coder = settings.read("bbox_reg_weights", Datum::numbers({1, 1, 1, 1}), parse_box_coder)};
  ValueIds operands = {inputs.images, inputs.sizes, inputs.thresholds};
  for (const Level& level : levels) {
    operands.push_back(nn.conv(cat(kClassifier, "cls_logits"), classify(level.map.value)));
    operands.push_back(nn.conv(cat(kRegressor, "bbox_reg"), regress(level.map.value)));
  }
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
