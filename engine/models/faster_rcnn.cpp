#include <algorithm>

#include "engine/models/architecture.h"
#include "engine/models/faster_rcnn_settings.h"
#include "engine/models/mobilenet_v3.h"

namespace boxcar {
namespace {

constexpr const char* kMobileNet = "fasterrcnn_mobilenet_v3_large_fpn";
constexpr const char* kMobileNet320 = "fasterrcnn_mobilenet_v3_large_320_fpn";

/// Settles which builder this is, and returns that builder's defaults.
FasterRcnnDefaults identify(const std::string& found, SettingsReader& settings,
                            DetectorInfo& info) {
  const bool named = settings.has("architecture");
  const auto given =
      settings.optional("architecture", [](const Datum& name) { return name.as_string(); });
  info.architecture = given.value_or(found);
  const bool small = found == kMobileNet && info.architecture == kMobileNet320;
  require(info.architecture == found || small, "architecture is ", quote(info.architecture),
          ", but the weights are those of ", found, "; correct it or leave it out");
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

/// Two tensors, one after the other along their first axis.
ValueId stacked(Layers& nn, const std::string& first, const std::string& second, int rank) {
  const Tensor a = nn.weights.take(first, rank);
  const Tensor b = nn.weights.take(second, rank);
  Shape shape = a.shape();
  shape[0] *= 4;
  with_context(second, [&] { expect("shape", b.type, shape); });
  shape[0] += a.dim(0);
  const Tensor both(f32(shape));
  float* rest = std::copy_n(a.as<float>(), a.type.elements(), both.as<float>());
  std::copy_n(b.as<float>(), b.type.elements(), rest);
  return nn.graph.constant(first, both);
}

/// For each level, the logits and deltas from one convolution, which reads the features once.
ValueIds rpn_head(Layers& nn, const std::vector<Level>& levels) {
  const int depth = std::max(nn.weights.count("rpn.head.conv"), 1);
  const ValueId weight = stacked(nn, "rpn.head.cls_logits.weight", "rpn.head.bbox_pred.weight", 4);
  const ValueId bias = stacked(nn, "rpn.head.cls_logits.bias", "rpn.head.bbox_pred.bias", 1);
  ValueIds heads;
  for (const Level& level : levels) {
    ValueId x = level.map.value;
    for (int i = 0; i < depth; ++i)
      x = nn.conv_norm(cat("rpn.head.conv.", i), x, Activation::kRelu);
    heads.push_back(nn.graph.node("rpn.head.cls_logits+bbox_pred", Conv{}, {x, weight, bias}));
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

/// The side of a pooled region, which the first linear layer's width gives away.
int pooled_size(const Layers& nn, const BoxHead& head, int64_t channels) {
  if (!head.convolutions.empty()) {
    channels = nn.weights.shape(head.convolutions.back() + ".0.weight", 4)[0];
  }
  const int64_t inputs = nn.weights.shape(head.linears[0] + ".weight", 2)[1];
  const auto size =
      std::lround(std::sqrt(static_cast<double>(inputs) / static_cast<double>(channels)));
  require(size * size * channels == inputs, head.linears[0], " takes ", inputs,
          " values, which is no square of ", channels,
          " channels; only square pooling is supported");
  return static_cast<int>(size);
}

ValueId box_head(Layers& nn, const BoxHead& head, ValueId x) {
  for (const std::string& name : head.convolutions) x = nn.conv_norm(name, x, Activation::kRelu);

  // The first linear layer is a convolution whose kernel covers the region. Said that way, the
  // regions need no flattening, whatever their layout.
  const std::string& first = head.linears[0];
  const Tensor weight = nn.weights.take(first + ".weight", 2);
  Shape filter = nn.graph.shape(x);
  filter[0] = weight.dim(0);
  x = nn.graph.node(first, Conv{},
                    {x, nn.graph.constant(first + ".weight", weight.reshaped(filter)),
                     nn.parameter(first + ".bias", 1)});
  x = nn.graph.node("roi_heads.box_head.flatten", Flatten{}, {nn.activate(first, x)});

  for (size_t i = 1; i < head.linears.size(); ++i) {
    x = nn.activate(head.linears[i], nn.linear(head.linears[i], x));
  }
  return x;
}

Network roi_heads(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                  const std::vector<Level>& levels, const ValueIds& regions, DetectorInfo& info) {
  GraphBuilder& graph = nn.graph;
  const ValueId boxes = regions[0];
  const ValueId counts = regions[1];
  const BoxHead head = find_box_head(nn.weights);
  const std::vector<FeatureMap> pooled = read_pooled_levels(settings, levels);
  const int size = pooled_size(nn, head, graph.shape(pooled[0].value)[1]);
  ValueIds pool_inputs = {boxes, counts};
  for (const FeatureMap& map : pooled) pool_inputs.push_back(map.value);

  graph.set_live_rows(regions[2]);
  ValueId x =
      graph.node("roi_heads.box_roi_pool", read_roi_align(settings, pooled, size), pool_inputs);
  x = box_head(nn, head, x);
  const ValueId logits = nn.linear("roi_heads.box_predictor.cls_score", x);
  const ValueId deltas = nn.linear("roi_heads.box_predictor.bbox_pred", x);
  const ValueId scores = graph.node("roi_heads.softmax", Softmax{}, {logits});
  const ValueId decoded = graph.node("roi_heads.box_coder", DecodeBoxes{read_box_coder(settings)},
                                     {boxes, counts, deltas, inputs.sizes});
  graph.set_live_rows(std::nullopt);

  info.score_threshold = settings.fraction("box_score_thresh", 0.05);
  info.max_detections = settings.integer("box_detections_per_img", 100, 1, kMostBoxes);
  const BatchedNms nms{settings.fraction("box_nms_thresh", 0.5), info.max_detections};
  return {graph.nodes("roi_heads.nms", nms, {decoded, scores, counts, inputs.thresholds}),
          graph.shape(logits)[1]};
}

}  // namespace

Network build_faster_rcnn(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                          DetectorInfo& info) {
  const std::string body = "backbone.body.";
  const bool resnet =
      nn.weights.has_prefix(body + "layer1.0.conv1.") || nn.weights.has(body + "conv1.weight");
  if (!(resnet || nn.weights.has_prefix(body + "1.block.")) ||
      !nn.weights.has_prefix("backbone.fpn.")) {
    fail(Code::kUnsupported,
         "this Faster R-CNN's backbone is not supported; those that are have a feature pyramid on "
         "torchvision's ResNet, ResNeXt or mobilenet_v3_large");
  }
  const bool v2 =
      nn.weights.count("roi_heads.box_head") > 0 && nn.weights.count("rpn.head.conv") == 2;
  const Backbone backbone =
      resnet ? build_resnet(nn, body, inputs.images, read_resnet_options(settings))
             : build_mobilenet_v3(nn, body, inputs.images);
  const FasterRcnnDefaults defaults =
      identify(cat("fasterrcnn_", backbone.name, "_fpn", v2 ? "_v2" : ""), settings, info);
  info.input.min_size = defaults.min_size;
  info.input.max_size = defaults.max_size;
  info.input.size_divisible = settings.integer("size_divisible", 32, 1, 1024);

  const std::vector<Level> levels =
      build_fpn(nn, "backbone.fpn.", read_pyramid_inputs(settings, nn, backbone, resnet ? 1 : 0));

  ValueIds rpn_inputs = {inputs.images, inputs.sizes};
  for (const ValueId head : rpn_head(nn, levels)) rpn_inputs.push_back(head);
  const int64_t anchors_per_cell = nn.graph.shape(rpn_inputs.back())[1] / 5;
  const ValueIds regions = nn.graph.nodes(
      "rpn.proposals", read_proposals(settings, defaults, levels.size(), anchors_per_cell),
      rpn_inputs);

  return roi_heads(nn, settings, inputs, levels, regions, info);
}

// Before torchvision 0.13, these convolutions stood alone and not in a sequence.
std::string faster_rcnn_weight_name(std::string name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return name;
  const std::string_view module = std::string_view(name).substr(0, dot);
  const std::string_view parent = module.substr(0, module.rfind('.'));
  if (module == "rpn.head.conv") return name.insert(dot, ".0.0");
  if (parent == "backbone.fpn.inner_blocks" || parent == "backbone.fpn.layer_blocks") {
    return name.insert(dot, ".0");
  }
  return name;
}

}  // namespace boxcar
