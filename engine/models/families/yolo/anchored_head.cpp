#include "engine/models/families/yolo/filter.h"
#include "engine/models/families/yolo/heads.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/cell_table.h"

namespace boxcar::yolo {
namespace {

constexpr int64_t kObjectness = 4;  ///< Its place among an anchor's numbers, after the box.

/// From the sigmoids of each anchor's four numbers to its box's centre and size. Twice the sigmoid
/// is an offset in cells, or the root of the size over the anchor's. Both are terms of
/// (square * sigmoid + linear) * sigmoid + constant.
ValueId decode_boxes(GraphTail& tail, ValueId sigmoids, const ValueIds& maps,
                     const std::vector<float>& strides, const Tensor& anchors) {
  std::vector<CellRows> squares;
  std::vector<CellRows> linears;
  std::vector<CellRows> constants;
  const std::vector<float> none(4);
  const float* size = anchors.as<float>();  // In cells.
  for (size_t i = 0; i < maps.size(); ++i) {
    const float stride = strides[i];
    auto& square = squares.emplace_back(CellRows{maps[i], none, none}).first;
    auto& linear = linears.emplace_back(CellRows{maps[i], none, none}).first;
    auto& constant =
        constants.emplace_back(CellRows{maps[i], {stride, 0, 0, 0}, {0, stride, 0, 0}}).first;
    for (int64_t anchor = 0; anchor < anchors.dim(1); ++anchor, size += 2) {
      square.insert(square.end(), {0, 0, 4 * size[0] * stride, 4 * size[1] * stride});
      linear.insert(linear.end(), {2 * stride, 2 * stride, 0, 0});
      constant.insert(constant.end(), {-stride / 2, -stride / 2, 0, 0});
    }
  }
  ValueId sum = cell_table(tail, squares);
  for (const auto* term : {&linears, &constants})
    sum = tail.node(Add{}, {tail.node(Mul{}, {sigmoids, sum}), cell_table(tail, *term)});
  return sum;
}

}  // namespace

Network build_anchored_head(Module& head, const ValueIds& maps, const HeadContext& context) {
  const auto& [settings, inputs, info] = context;
  const std::vector<Module*> layers = head["m"].children();
  const Tensor anchors = head.take("anchors", 3);
  head.ignore("anchor_grid");  // Older releases kept the same sizes in pixels too.
  if (layers.size() != maps.size() || anchors.dim(0) != std::ssize(maps) || anchors.dim(2) != 2)
    head.refuse("does not have a layer and anchors for each map");
  const int64_t classes = head.integer("nc");
  const int64_t weights = head.kind() == "v5.Segment" ? head.integer("nm") : 0;
  const int64_t numbers = kObjectness + 1 + classes + weights;

  std::vector<Filter> filters;
  filters.reserve(layers.size());
  for (Module* layer : layers) {
    if (filters.emplace_back(*layer).channels() != anchors.dim(1) * numbers)
      layer->refuse(cat("does not give ", numbers, " numbers for each anchor"));
  }
  GraphTail tail(head.nn.graph.graph(), head.name());
  const auto table = [&](const char* name, int64_t first, int64_t count, Activation activation) {
    ValueIds parts;
    parts.reserve(maps.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      const ValueId part = filters[i].part(name, numbers, first, count)(maps[i]);
      parts.push_back(head.nn.activate(head.name(), part, activation));
    }
    return flatten_maps(tail, parts, count);
  };
  const BoxTables tables{.boxes = decode_boxes(tail, table("boxes", 0, 4, Activation::kSigmoid),
                                               maps, read_strides(head, maps.size()), anchors),
                         .scores = table("classes", kObjectness + 1, classes, Activation::kSigmoid),
                         .objectness = table("objectness", kObjectness, 1, Activation::kSigmoid)};

  info.score_threshold = settings.fraction("box_score_thresh", 0.25);
  info.max_detections = settings.integer("box_detections_per_img", 1000, 1, kMostBoxes);
  const BoxHead select{.classes = static_cast<int>(classes),
                       .box_format = BoxFormat::kCxcywh,
                       .nms_threshold = settings.fraction("box_nms_thresh", 0.45),
                       .most = info.max_detections};
  Network network{select.append(tail, tables, inputs.sizes, inputs.thresholds), classes};
  if (weights == 0) return network;

  info.details.masks = MaskKind::kYoloV5;
  const ValueId prototypes = head["proto"](maps[0]);
  if (head.channels(prototypes) != weights)
    head.refuse("does not have a weight for each prototype");
  const ValueId rows = table("masks", numbers - weights, weights, Activation::kNone);
  const ValueId objectness = tables.objectness.value_or(0);
  network.details = [=](const ValueIds& detections) mutable {
    // Its NMS multiplies the weights by the objectness, as it does the scores.
    const ValueId scaled = tail.node(Mul{}, {surviving_rows(tail, rows, detections),
                                             surviving_rows(tail, objectness, detections)});
    return DetailValues{.masks = scaled, .prototypes = prototypes};
  };
  return network;
}

}  // namespace boxcar::yolo
