#include <algorithm>

#include "engine/models/families/faster_rcnn/details.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/families/faster_rcnn/settings.h"
#include "engine/models/families/network.h"
#include "engine/models/parts/rcnn_heads.h"
#include "engine/models/parts/torchvision_backbone.h"

namespace boxcar::faster_rcnn {
namespace {

constexpr const char* kMobileNet = "fasterrcnn_mobilenet_v3_large_fpn";
constexpr const char* kMobileNet320 = "fasterrcnn_mobilenet_v3_large_320_fpn";

/// Settles which builder this is, and returns that builder's defaults. `found` is the Faster R-CNN
/// inside it, and the weights alone say which other heads it has.
FasterRcnnDefaults identify(const std::string& found, SettingsReader& settings,
                            DetectorInfo& info) {
  const bool named = settings.has("architecture");
  const auto given =
      settings.optional("architecture", [](const Datum& name) { return name.as_string(); });
  const std::string inside = as_faster_rcnn(given.value_or(found));
  const auto with_heads = [&](const std::string& name) {
    return replaced(name, "fasterrcnn", kind_of_rcnn(info.details));
  };
  const bool small = found == kMobileNet && inside == kMobileNet320;
  require(inside == found || small, "architecture is ", quote(given.value_or(found)),
          ", but the weights are those of ", with_heads(found), "; correct it or leave it out");
  info.architecture = with_heads(inside);
  if (found != kMobileNet) return {};
  if (small) return {320, 640, 150, 0.05, true};
  if (!named && !settings.has("min_size")) {
    info.warnings.push_back(
        cat("the 320 form of MobileNet has the same weights, and the 800 form "
            "was assumed; for the other, use --set architecture=",
            kMobileNet320));
  }
  return {.rpn_score_thresh = 0.05, .all_sizes_on_each_level = true};
}

ValueIds rpn_head(Layers& nn, const std::vector<Level>& levels) {
  const int depth = std::max(nn.weights.count("rpn.head.conv"), 1);
  const RpnPredictor predictor(nn, "rpn.head.", "cls_logits", "bbox_pred");
  ValueIds heads;
  for (const Level& level : levels) {
    ValueId x = level.map.value;
    for (int i = 0; i < depth; ++i)
      x = nn.conv_norm(cat("rpn.head.conv.", i), x, Activation::kRelu);
    heads.push_back(predictor(x));
  }
  return heads;
}

/// The modules of TwoMLPHead or FastRCNNConvFCHead, in order.
struct BoxHead {
  std::vector<std::string> convolutions;
  std::vector<std::string> linears;
};

BoxHead find_box_head(const Weights& weights) {
  const std::string head = "roi_heads.box_head";
  BoxHead modules;
  for (int i = 0; i < weights.count(head); ++i) {
    const std::string name = cat(head, '.', i);
    if (weights.has_prefix(name + ".")) {
      (weights.count(name) > 0 ? modules.convolutions : modules.linears).push_back(name);
    }
  }
  if (modules.linears.empty()) modules.linears = {head + ".fc6", head + ".fc7"};
  return modules;
}

Network roi_heads(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                  const std::vector<Level>& levels, const ValueIds& regions, DetectorInfo& info) {
  GraphBuilder& graph = nn.graph;
  const ValueId boxes = regions[0];
  const ValueId counts = regions[1];
  const BoxHead head = find_box_head(nn.weights);
  const std::vector<FeatureMap> pooled = read_pooled_levels(settings, levels);
  const int64_t channels = head.convolutions.empty()
                               ? graph.shape(pooled[0].value)[1]
                               : nn.weights.shape(head.convolutions.back() + ".0.weight", 4)[0];
  const int size = pooled_size(nn.weights, head.linears[0], channels);
  ValueIds pool_inputs = {boxes, counts};
  for (const FeatureMap& map : pooled) pool_inputs.push_back(map.value);

  graph.set_live_rows(regions[2]);
  ValueId x =
      graph.node("roi_heads.box_roi_pool", read_roi_align(settings, pooled, size), pool_inputs);
  for (const std::string& name : head.convolutions) x = nn.conv_norm(name, x, Activation::kRelu);
  x = region_linears(nn, head.linears, x);
  const ValueId logits = nn.linear("roi_heads.box_predictor.cls_score", x);
  const ValueId deltas = nn.linear("roi_heads.box_predictor.bbox_pred", x);
  const ValueId scores = graph.node("roi_heads.softmax", Softmax{}, {logits});
  const ValueId decoded = graph.node("roi_heads.box_coder", DecodeBoxes{read_box_coder(settings)},
                                     {boxes, counts, deltas, inputs.sizes});
  graph.set_live_rows(std::nullopt);

  const int64_t classes = graph.shape(logits)[1];
  const BuildDetails details = detail_heads().builder(nn, settings, info.details, levels, classes);
  info.score_threshold = settings.fraction("box_score_thresh", 0.05);
  info.max_detections = read_most_detections(settings, details != nullptr, info.warnings);
  const BatchedNms nms{settings.fraction("box_nms_thresh", 0.5), info.max_detections};
  return {graph.nodes("roi_heads.nms", nms, {decoded, scores, counts, inputs.thresholds}),
          classes,
          {values_of(levels), regions},
          details};
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  std::string architecture = "fasterrcnn_onnx_backbone";
  std::vector<Level> levels = inputs.levels;
  if (levels.empty()) {
    const bool v2 =
        nn.weights.count("roi_heads.box_head") > 0 && nn.weights.count("rpn.head.conv") == 2;
    Pyramid pyramid = build_torchvision_pyramid(nn, settings, inputs.images,
                                                "call boxcar.save(model, folder) in Python");
    architecture = cat("fasterrcnn_", pyramid.backbone, "_fpn", v2 ? "_v2" : "");
    levels = std::move(pyramid.levels);
  }
  info.details = find_details(nn, settings, info.warnings);
  const FasterRcnnDefaults defaults = identify(architecture, settings, info);
  if (architecture == "fasterrcnn_resnet50_fpn") warn_of_assumed_epsilon(nn, info.warnings);
  info.first_label_id = 1;
  info.input.min_size = defaults.min_size;
  info.input.max_size = defaults.max_size;
  info.input.size_divisible = settings.integer("size_divisible", 32, 1, 1024);

  ValueIds rpn_inputs = {inputs.images, inputs.sizes};
  for (const ValueId head : rpn_head(nn, levels)) rpn_inputs.push_back(head);
  const int64_t anchors_per_cell = nn.graph.shape(rpn_inputs.back())[1] / 5;
  const ValueIds regions = nn.graph.nodes(
      "rpn.proposals", read_proposals(settings, defaults, levels.size(), anchors_per_cell),
      rpn_inputs);

  return roi_heads(nn, settings, inputs, levels, regions, info);
}

}  // namespace boxcar::faster_rcnn
