#include <algorithm>
#include <cmath>

#include "engine/formats/text/yaml.h"
#include "engine/models/families/network.h"
#include "engine/models/families/ssd/backbones.h"
#include "engine/models/families/ssd/ssd.h"
#include "engine/models/parts/anchors.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/cell_table.h"

namespace boxcar::ssd {
namespace {

// What torchvision's two builders pass, and no weight shows.
constexpr const char* kVggDefaults =
    "{fixed_size: [300, 300], image_mean: [0.48235, 0.45882, 0.40784], "
    "image_std: 0.00392156862745098, aspect_ratios: [[2], [2, 3], [2, 3], [2, 3], [2], [2]], "
    "anchor_scales: [0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05], "
    "anchor_steps: [8, 16, 32, 64, 100, 300], box_score_thresh: 0.01, box_nms_thresh: 0.45, "
    "box_detections_per_img: 200, topk_candidates: 400}";
constexpr const char* kLiteDefaults =
    "{fixed_size: [320, 320], image_mean: 0.5, image_std: 0.5, "
    "aspect_ratios: [[2, 3], [2, 3], [2, 3], [2, 3], [2, 3], [2, 3]], "
    "anchor_scales: [0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1], anchor_steps: even, "
    "box_score_thresh: 0.001, box_nms_thresh: 0.55, box_detections_per_img: 300, "
    "topk_candidates: 300}";

/// Each anchor's centre, and its width and height, in pixels.
struct Anchors {
  std::vector<float> centres;
  std::vector<float> sizes;
};

std::vector<float> read_numbers(SettingsReader& settings, const char* key, size_t count) {
  return settings.read(key, {}, [&](const Datum& value) {
    std::vector<float> numbers = parse_positives(value);
    require(numbers.size() >= count, "the model's maps need ", count, " numbers, not ",
            numbers.size(), "; give those of its DefaultBoxGenerator");
    return numbers;
  });
}

/// DefaultBoxGenerator's. `deltas` has the shape of each map's box head.
Anchors read_anchors(SettingsReader& settings, Size image, const std::vector<Shape>& deltas) {
  const std::vector<float> scales = read_numbers(settings, "anchor_scales", deltas.size() + 1);
  const bool even = settings.read("anchor_steps", {},
                                  [](const Datum& value) { return value.to_string() == "even"; });
  const std::vector<float> steps =
      even ? std::vector<float>() : read_numbers(settings, "anchor_steps", deltas.size());
  const float largest = settings.flag("clip_anchors", true) ? 1 : INFINITY;
  const std::vector<Datum> ratios =
      settings.read("aspect_ratios", {}, [](const Datum& value) { return value.as_list(); });
  require(ratios.size() == deltas.size(), "aspect_ratios: the model has ", deltas.size(),
          " maps; give a list for each, as its DefaultBoxGenerator has");

  Anchors anchors;
  for (size_t map = 0; map < deltas.size(); ++map) {
    const float scale = scales[map];
    const float between = std::sqrt(scale * scales[map + 1]);
    std::vector<float> sides = {scale, scale, between, between};
    for (const float ratio :
         with_context("aspect_ratios", [&] { return parse_positives(ratios[map]); })) {
      const float root = std::sqrt(ratio);
      sides.insert(sides.end(), {scale * root, scale / root, scale / root, scale * root});
    }
    const Shape& shape = deltas[map];
    require(shape[1] == 2 * std::ssize(sides), "aspect_ratios: map ", map, " has ", shape[1] / 4,
            " anchors at each location, but these ratios make ", sides.size() / 2,
            "; give those of the model's DefaultBoxGenerator");
    const auto width = static_cast<float>(image.width);
    const auto height = static_cast<float>(image.height);
    const float across = even ? width / static_cast<float>(shape[3]) : steps[map];
    const float down = even ? height / static_cast<float>(shape[2]) : steps[map];
    for (int64_t row = 0; row < shape[2]; ++row) {
      for (int64_t column = 0; column < shape[3]; ++column) {
        for (size_t i = 0; i < sides.size(); i += 2) {
          anchors.centres.insert(anchors.centres.end(),
                                 {(static_cast<float>(column) + 0.5F) * across,
                                  (static_cast<float>(row) + 0.5F) * down});
          anchors.sizes.insert(anchors.sizes.end(), {std::min(sides[i], largest) * width,
                                                     std::min(sides[i + 1], largest) * height});
        }
      }
    }
  }
  return anchors;
}

/// From [N, B, 4] deltas to corners within the image.
ValueId decode_boxes(GraphTail& tail, ValueId deltas, const Anchors& anchors, const BoxCoder& coder,
                     Size image) {
  using enum Binary::Kind;
  const auto binary = [&](Binary::Kind kind, ValueId a, ValueId b) {
    return tail.node(Binary{kind}, {a, b});
  };
  const Shape pairs = {std::ssize(anchors.sizes) / 2, 2};
  const ValueId sizes = tail.floats(pairs, anchors.sizes);
  deltas = binary(kDiv, deltas, tail.floats({4}, {coder.weights.begin(), coder.weights.end()}));
  const ValueId centres = tail.node(Add{}, {tail.node(Mul{}, {tail.cut(deltas, 2, 0, 2), sizes}),
                                            tail.floats(pairs, anchors.centres)});
  const ValueId growth =
      tail.node(Unary{Unary::Kind::kExp},
                {binary(kMin, tail.cut(deltas, 2, 2, 2), tail.scalar(BoxCoder::kLargestLogScale))});
  const ValueId halves = tail.node(Mul{}, {growth, tail.node(Mul{}, {sizes, tail.scalar(0.5F)})});
  const ValueId corners =
      tail.node(Concat{2}, {binary(kSub, centres, halves), tail.node(Add{}, {centres, halves})});
  const auto width = static_cast<float>(image.width);
  const auto height = static_cast<float>(image.height);
  return binary(kMin, binary(kMax, corners, tail.scalar(0)),
                tail.floats({4}, {width, height, width, height}));
}

/// The `most` best boxes of each class but the background, end to end.
BoxTables best_of_each_class(GraphTail& tail, ValueId boxes, ValueId logits, int64_t classes,
                             int64_t most) {
  const ValueId scores = tail.node(Transpose{{0, 2, 1}}, {tail.node(Softmax{}, {logits})});
  const ValueIds best =
      tail.nodes(TopK{}, {tail.cut(scores, 1, 1, classes - 1), tail.list({most})}, 2);
  const auto as_column = [&](ValueId table) {
    return tail.node(Reshape{}, {table, tail.list({0, -1, 1})});
  };
  std::vector<float> ids;
  ids.reserve(classes - 1);
  for (int64_t id = 1; id < classes; ++id) ids.push_back(static_cast<float>(id));
  const ValueId labels =
      tail.node(Expand{}, {tail.floats({classes - 1, 1}, ids), tail.node(ShapeOf{}, {best[0]})});
  return {.boxes = tail.node(GatherNd{.batch_axes = 1}, {boxes, as_column(best[1])}),
          .scores = as_column(best[0]),
          .labels = as_column(labels)};
}

/// SSDlite's heads have a depthwise layer before the one that predicts.
ValueIds run_head(Layers& nn, const std::string& head, ValueIds maps) {
  const std::string list = cat("head.", head, ".module_list");
  require(nn.weights.count(list) == std::ssize(maps), "the backbone gives ", maps.size(),
          " maps, but ", list, " has layers for ", nn.weights.count(list));
  for (size_t i = 0; i < maps.size(); ++i) {
    const std::string name = cat(list, '.', i);
    maps[i] = nn.weights.has(name + ".weight")
                  ? nn.conv(name, maps[i])
                  : nn.conv(name + ".1", conv_relu6(nn, name + ".0", maps[i]));
  }
  return maps;
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const bool is_lite = nn.weights.has_prefix(cat("backbone.body.", kSplitBlock, ".block.1."));
  if (!is_lite && !nn.weights.has("backbone.scale_weight")) {
    fail(
        Code::kUnsupported,
        "this SSD's backbone is neither torchvision's VGG16 nor its mobilenet_v3_large; export the "
        "model with torch.onnx.export(..., dynamo=False) (docs/onnx.md)");
  }
  info.architecture = is_lite ? "ssdlite320_mobilenet_v3_large" : "ssd300_vgg16";
  check_architecture(settings, {info.architecture});
  const Datum defaults = parse_yaml(is_lite ? kLiteDefaults : kVggDefaults);
  for (const std::string& key : defaults.keys()) settings.fall_back(key, *defaults.find(key));
  if (is_lite) nn.default_epsilon(settings, 1e-3);
  if (!is_lite) settings.forget("batch_norm_eps");

  // Its anchors are laid out for one size.
  const Size image = settings.size("fixed_size").value_or(Size());
  constexpr int kLongest = 4096;
  require(std::max(image.height, image.width) <= kLongest, "fixed_size: an SSD takes at most ",
          kLongest, " pixels a side");
  nn.graph.state_type(inputs.images, {1, 3, image.height, image.width});
  info.takes_any_size = false;
  info.input.size_divisible = 1;

  const ValueIds maps = (is_lite ? build_mobilenet_maps : build_vgg_maps)(nn, inputs.images);
  const ValueIds deltas = run_head(nn, "regression_head", maps);
  const ValueIds logits = run_head(nn, "classification_head", maps);
  std::vector<Shape> shapes;
  shapes.reserve(deltas.size());
  for (const ValueId map : deltas) shapes.push_back(nn.graph.shape(map));
  const Anchors anchors = read_anchors(settings, image, shapes);
  const int64_t classes = 4 * nn.graph.shape(logits[0])[1] / shapes[0][1];
  for (size_t map = 0; map < maps.size(); ++map) {
    require(classes > 1 && 4 * nn.graph.shape(logits[map])[1] == classes * shapes[map][1],
            "the class head of map ", map,
            " does not have a background and classes for each anchor");
  }

  GraphTail tail(nn.graph.graph(), "nms");
  const ValueId boxes =
      decode_boxes(tail, flatten_maps(tail, deltas, 4), anchors, read_box_coder(settings), image);
  const int64_t most = std::min<int64_t>(settings.integer("topk_candidates", 0, 1, kMostBoxes),
                                         std::ssize(anchors.sizes) / 2);
  const BoxTables tables =
      best_of_each_class(tail, boxes, flatten_maps(tail, logits, classes), classes, most);
  info.score_threshold = settings.fraction("box_score_thresh", 0);
  info.max_detections = settings.integer("box_detections_per_img", 0, 1, kMostBoxes);
  info.first_label_id = 1;
  const BoxHead head{.nms_threshold = settings.fraction("box_nms_thresh", 0),
                     .most = info.max_detections};
  return {head.append(tail, tables, inputs.sizes, inputs.thresholds), classes, {maps}};
}

}  // namespace boxcar::ssd
