#include "engine/models/families/fcos/fcos.h"
#include "engine/models/families/network.h"
#include "engine/models/parts/anchors.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/torchvision_backbone.h"
#include "engine/models/parts/tower.h"

namespace boxcar::fcos {
namespace {

constexpr const char* kClassifier = "head.classification_head.";
constexpr const char* kRegressor = "head.regression_head.";

/// A score is the geometric mean of the class's sigmoid and the centredness's. This gives its
/// logit, by which BestAnchors ranks.
ValueId score_logits(Layers& nn, ValueId classes, ValueId centredness) {
  const auto node = [&](Op op, ValueIds inputs) {
    return nn.graph.node("scores", std::move(op), std::move(inputs));
  };
  const Activate sigmoid{Activation::kSigmoid};
  const ValueId product = node(Mul{}, {node(sigmoid, {classes}), node(sigmoid, {centredness})});
  const ValueId score = node(Unary{Unary::Kind::kSqrt}, {product});
  const ValueId one = nn.graph.constant("scores", Tensor::floats({}, std::array{1.0F}));
  const ValueId rest = node(Binary{Binary::Kind::kSub}, {one, score});
  return node(Unary{Unary::Kind::kLog}, {node(Binary{Binary::Kind::kDiv}, {score, rest})});
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const auto [backbone, levels] = build_torchvision_pyramid(
      nn, settings, inputs.images,
      "export the model with torch.onnx.export(..., dynamo=False) (docs/onnx.md)");
  const Tower classify(nn, settings, cat(kClassifier, "conv"));
  const Tower regress(nn, settings, cat(kRegressor, "conv"));

  info.architecture = cat("fcos_", backbone, "_fpn");
  check_architecture(settings, {info.architecture});
  info.input.size_divisible = settings.integer("size_divisible", 32, 1, 1024);

  const int64_t classes = nn.weights.shape(cat(kClassifier, "cls_logits.weight"), 4)[0];
  settings.fall_back("aspect_ratios", Datum::numbers({1}));
  const BestAnchors best{
      .anchors = read_torchvision_anchors(settings, Datum::numbers({8, 16, 32, 64, 128}),
                                          levels.size(), /*per_cell=*/1),
      .per_level = settings.integer("topk_candidates", 1000, 1, kMostBoxes),
      .coder = {.to_sides = true}};
  ValueIds operands = {inputs.images, inputs.sizes, inputs.thresholds};
  for (const Level& level : levels) {
    const ValueId logits = nn.conv(cat(kClassifier, "cls_logits"), classify(level.map.value));
    const ValueId features = regress(level.map.value);
    const std::string sides = cat(kRegressor, "bbox_reg");
    operands.push_back(
        score_logits(nn, logits, nn.conv(cat(kRegressor, "bbox_ctrness"), features)));
    operands.push_back(nn.activate(sides, nn.conv(sides, features)));
  }
  const ValueIds candidates = nn.graph.nodes("best_anchors", best, operands);

  info.score_threshold = settings.fraction("box_score_thresh", 0.2);
  info.evaluation_threshold = 0.2F;
  info.max_detections = settings.integer("box_detections_per_img", 100, 1, kMostBoxes);
  const BoxHead head{.nms_threshold = settings.fraction("box_nms_thresh", 0.6),
                     .most = info.max_detections};
  const BoxTables tables{.boxes = candidates[0], .scores = candidates[1], .labels = candidates[2]};
  GraphTail tail(nn.graph.graph(), "nms");
  return {head.append(tail, tables, inputs.sizes, inputs.thresholds), classes, {values_of(levels)}};
}

}  // namespace boxcar::fcos
