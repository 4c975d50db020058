#include <algorithm>

#include "engine/models/families/detectron2/details.h"
#include "engine/models/families/detectron2/detectron2.h"
#include "engine/models/families/detectron2/layers.h"
#include "engine/models/families/detectron2/settings.h"
#include "engine/models/families/network.h"
#include "engine/models/parts/anchors.h"
#include "engine/models/parts/rcnn_heads.h"
#include "engine/models/parts/resnet.h"

namespace boxcar::detectron2 {
namespace {

constexpr const char* kBody = "backbone.bottom_up.";
constexpr const char* kRpnHead = "proposal_generator.rpn_head.";

/// Without a config.yaml, only the weights show these.
void refuse_variants(const Weights& weights) {
  const auto refuse_if = [](bool holds, std::string_view what) {
    if (!holds) return;
    fail(Code::kUnsupported, "this detectron2 model ", what,
         "; Boxcar builds its Faster R-CNN on a ResNet or ResNeXt with an FPN and batch norm");
  };
  refuse_if(weights.has_prefix("backbone.stem."), "has no FPN (it is a C4 or DC5 model)");
  refuse_if(!weights.has_prefix(cat(kBody, "res2.")), "has another backbone than a ResNet");
  refuse_if(weights.has_prefix("backbone.top_block."), "has RetinaNet's pyramid");
  refuse_if(!weights.has_prefix("roi_heads."), "only proposes regions");
  refuse_if(weights.count("roi_heads.box_predictor") > 0, "is a Cascade R-CNN");
  refuse_if(weights.shape(cat(kRpnHead, "anchor_deltas.weight"), 4)[0] ==
                5 * weights.shape(cat(kRpnHead, "objectness_logits.weight"), 4)[0],
            "has rotated boxes");
  for (const std::string& name : weights.names()) {
    if (!name.starts_with("backbone.") && !name.starts_with("roi_heads.box_head.")) continue;
    refuse_if(name.find(".conv2_offset.") != std::string::npos, "has deformable convolutions");
    refuse_if(lacks_statistics(weights, name), "has group norm or layer norm");
  }
}

/// As a depthwise convolution, for which backends have a faster kernel than for a broadcast.
ValueId halved(Layers& nn, const std::string& name, ValueId x) {
  const int64_t channels = nn.graph.shape(x)[1];
  const Tensor half(f32({channels, 1, 1, 1}));
  std::fill_n(half.as<float>(), channels, 0.5F);
  return nn.graph.node(name, Conv{.groups = static_cast<int>(channels)},
                       {x, nn.graph.constant(name + ".weight", half),
                        nn.graph.constant(name + ".bias", Tensor::zeros({channels}))});
}

/// FPN with LastLevelMaxPool, finest first. Level p2 comes from the first stage, res2.
std::vector<Level> pyramid(Layers& nn, SettingsReader& settings, const Backbone& backbone) {
  const bool average = settings.choice("fpn_fuse_type", {"sum", "avg"}) == 1;
  std::vector<Level> levels;
  ValueId above = 0;
  for (size_t i = backbone.stages.size(); i-- > 0;) {
    const std::string lateral = cat("backbone.fpn_lateral", i + 2);
    const std::string output = cat("backbone.fpn_output", i + 2);
    const bool top = levels.empty();
    if (!top && !nn.weights.has_prefix(lateral + ".") && !nn.weights.has_prefix(output + "."))
      break;
    ValueId x = conv2d(nn, lateral, backbone.stages[i].value);
    if (!top) {
      const ValueId enlarged = nn.graph.node(lateral + ".resize", ResizeNearest{}, {above, x});
      x = nn.add(lateral + ".add", x, enlarged);
      if (average) x = halved(nn, lateral + ".average", x);
    }
    above = x;
    levels.push_back({cat('p', i + 2), {conv2d(nn, output, x), backbone.stages[i].stride}});
  }
  std::reverse(levels.begin(), levels.end());

  const FeatureMap top = levels.back().map;
  const ValueId pool = nn.graph.node("backbone.top_block", MaxPool{1, {.stride = 2}}, {top.value});
  levels.push_back({cat('p', backbone.stages.size() + 2), {pool, 2 * top.stride}});
  return levels;
}

ValueIds proposal_generator(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                            const std::vector<Level>& levels) {
  std::vector<std::string> convolutions = numbered(nn.weights, cat(kRpnHead, "conv.conv"), 0);
  if (convolutions.empty()) convolutions = {cat(kRpnHead, "conv")};
  const RpnPredictor predictor(nn, kRpnHead, "objectness_logits", "anchor_deltas");
  const std::vector<FeatureMap> maps = read_proposal_levels(settings, levels);

  ValueIds operands = {inputs.images, inputs.sizes};
  for (const FeatureMap& map : maps) {
    ValueId x = map.value;
    for (const std::string& name : convolutions) x = nn.activate(name, nn.conv(name, x));
    operands.push_back(predictor(x));
  }
  const int64_t anchors_per_cell = nn.graph.shape(operands.back())[1] / 5;
  return nn.graph.nodes("proposal_generator.proposals",
                        read_proposals(settings, nn.weights, maps, anchors_per_cell), operands);
}

/// ROIPooler, then FastRCNNConvFCHead.
ValueId box_features(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
                     const ValueIds& regions) {
  const std::vector<std::string> convolutions = numbered(nn.weights, "roi_heads.box_head.conv", 1);
  const std::vector<std::string> linears = numbered(nn.weights, "roi_heads.box_head.fc", 1);
  const std::vector<FeatureMap> maps = read_pooled_levels(settings, levels);
  const int64_t channels = convolutions.empty()
                               ? nn.graph.shape(maps[0].value)[1]
                               : nn.weights.shape(convolutions.back() + ".weight", 4)[0];
  const int size = pooled_size(
      nn.weights, linears.empty() ? "roi_heads.box_predictor.cls_score" : linears[0], channels);

  ValueIds operands = {regions[0], regions[1]};
  for (const FeatureMap& map : maps) operands.push_back(map.value);
  ValueId x = nn.graph.node("roi_heads.box_pooler", read_pooler(settings, maps, size), operands);
  for (const std::string& name : convolutions) x = nn.activate(name, conv2d(nn, name, x));
  return region_linears(nn, linears, x);
}

Network roi_heads(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                  const std::vector<Level>& levels, const ValueIds& regions, DetectorInfo& info) {
  GraphBuilder& graph = nn.graph;
  const ValueId boxes = regions[0];
  const ValueId counts = regions[1];
  graph.set_live_rows(regions[2]);
  const ValueId x = box_features(nn, settings, levels, regions);
  const ValueId logits = nn.linear("roi_heads.box_predictor.cls_score", x);
  const ValueId deltas = nn.linear("roi_heads.box_predictor.bbox_pred", x);
  const int64_t classes = graph.shape(logits)[1] - 1;
  const ValueId scores = settings.flag("use_sigmoid_ce", false)
                             ? nn.activate("roi_heads.sigmoid", logits, Activation::kSigmoid)
                             : graph.node("roi_heads.softmax", Softmax{}, {logits});
  const ValueId decoded =
      graph.node("roi_heads.box2box_transform", DecodeBoxes{read_box_coder(settings)},
                 {boxes, counts, deltas, inputs.sizes});
  graph.set_live_rows(std::nullopt);

  const BuildDetails details = detail_heads().builder(nn, settings, info.details, levels, classes);
  info.score_threshold = settings.fraction("box_score_thresh", 0.05);
  info.max_detections = read_most_detections(settings, details != nullptr, info.warnings);
  const BatchedNms nms{.nms_threshold = settings.fraction("box_nms_thresh", 0.5),
                       .capacity = info.max_detections,
                       .smallest_side = 0,
                       .background_last = true};
  return {graph.nodes("roi_heads.nms", nms, {decoded, scores, counts, inputs.thresholds}),
          classes,
          {values_of(levels), regions},
          details};
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  refuse_variants(nn.weights);
  info.details = find_details(nn, settings, info.warnings);

  const Shape middle = nn.weights.shape(cat(kBody, "res2.0.conv2.weight"), 4);
  const bool resnext = middle[1] < middle[0];
  const Backbone backbone =
      build_resnet(nn, kBody, inputs.images,
                   {.stride_in_1x1 = settings.flag("downsample_in_bottleneck", !resnext),
                    .names = ResNetNames::kDetectron2});
  info.architecture = cat("detectron2_", kind_of_rcnn(info.details), '_', backbone.name, "_fpn");
  settings.optional("architecture", [&](const Datum& name) {
    // The weights alone say which other heads it has.
    return as_faster_rcnn(name.as_string()) == as_faster_rcnn(info.architecture)
               ? 1
               : parse_choice(name, {"detectron2", info.architecture});
  });
  read_input(settings, nn.weights, {resnext, backbone.stages.back().stride}, info.input);

  const std::vector<Level> levels = pyramid(nn, settings, backbone);
  const ValueIds regions = proposal_generator(nn, settings, inputs, levels);
  return roi_heads(nn, settings, inputs, levels, regions, info);
}

}  // namespace boxcar::detectron2
