#include "engine/models/parts/box_head.h"

namespace boxcar {
namespace {

/// Ultralytics compares no more.
constexpr int kMostRotatedCandidates = 30000;

void transpose(GraphTail& tail, BoxTables& tables) {
  const auto turned = [&](ValueId table) { return tail.node(Transpose{{0, 2, 1}}, {table}); };
  tables.boxes = turned(tables.boxes);
  tables.scores = turned(tables.scores);
  if (tables.objectness) tables.objectness = turned(*tables.objectness);
  if (tables.labels) tables.labels = turned(*tables.labels);
  if (tables.angles) tables.angles = turned(*tables.angles);
}

/// The first class keeps its column, so that the others keep their ids.
ValueId without_first_class(GraphTail& tail, ValueId scores, int classes, bool transposed) {
  std::vector<float> shifts(classes);
  shifts[0] = -2;  // Below every threshold.
  return tail.node(Add{},
                   {scores, tail.floats(transposed ? Shape{classes, 1} : Shape{classes}, shifts)});
}

/// Typed detections stay so.
ValueIds suppress_across_classes(GraphTail& tail, const ValueIds& detections, float threshold) {
  Graph& graph = tail.graph();
  const Node& last = graph.nodes[graph.producers()[detections[0]]];
  Op op = NmsAcrossClasses{threshold};
  ValueIds inputs = detections;
  if (const auto* rotated = std::get_if<RotatedNms>(&last.op)) {
    op = RotatedNms{threshold, rotated->capacity, /*within_classes=*/false};
    inputs.push_back(last.inputs[RotatedNms::kTable]);
  }
  ValueIds kept = tail.nodes(std::move(op), std::move(inputs), kDetectionOutputs);
  for (size_t i = 0; i < kept.size(); ++i) {
    graph.values[kept[i]].type = graph.values[detections[i]].type;
    graph.values[kept[i]].typed = graph.values[detections[i]].typed;
  }
  return kept;
}

}  // namespace

ValueIds BoxHead::append(GraphTail& tail, BoxTables tables, ValueId sizes,
                         ValueId thresholds) const {
  using enum SelectBoxes::Scoring;
  SelectBoxes select{.scoring = each_class ? kEachClass : kBestClass,
                     .classes = classes,
                     .transposed = transposed && !grid,
                     .format = grid ? grid->format() : box_format,
                     .fractions = normalized_boxes && !grid,
                     .nms_threshold = nms_threshold,
                     .capacity = most};
  if (grid) {
    if (transposed) transpose(tail, tables);
    tables.boxes = grid->decode(tail, tables.boxes);
  }
  if (scores != Scores::kAsTheyAre) {
    const Op sigmoid = Activate{Activation::kSigmoid};
    const Op softmax = Softmax{select.transposed ? 1 : -1};
    tables.scores = tail.node(scores == Scores::kSigmoid ? sigmoid : softmax, {tables.scores});
    if (tables.objectness) tables.objectness = tail.node(sigmoid, {*tables.objectness});
  }
  if (background == Background::kFirst && !tables.labels) {
    tables.scores = without_first_class(tail, tables.scores, classes, select.transposed);
  }

  ValueIds inputs = {sizes, thresholds, tables.boxes, tables.scores};
  if (tables.objectness && (tables.labels || each_class)) {
    inputs.back() = tail.node(Mul{}, {tables.scores, *tables.objectness});
  } else if (tables.objectness) {
    select.scoring = kObjectness;
    inputs.push_back(*tables.objectness);
  }
  if (tables.labels) {
    select.scoring = kLabelled;
    select.classes = 1;
    inputs.push_back(*tables.labels);
  }
  if (!tables.angles) return tail.nodes(select, inputs, kDetectionOutputs);

  select.format = BoxFormat::kCxcywh;
  select.nms_threshold.reset();
  if (nms_threshold) select.capacity = std::max(most, kMostRotatedCandidates);
  ValueIds candidates = tail.nodes(select, inputs, kDetectionOutputs);
  ValueId rotated = tail.node(Concat{select.transposed ? 1 : 2}, {tables.boxes, *tables.angles});
  if (select.transposed) rotated = tail.node(Transpose{{0, 2, 1}}, {rotated});
  candidates.push_back(rotated);
  // No IoU is above 1. The node then only shows finish_detections() where the rotated boxes are.
  return tail.nodes(RotatedNms{nms_threshold.value_or(1), most}, candidates, kDetectionOutputs);
}

ValueIds finish_detections(GraphTail& tail, ValueIds detections,
                           std::optional<float> across_classes, const BuildDetails& details) {
  if (across_classes) detections = suppress_across_classes(tail, detections, *across_classes);
  DetailValues values = details ? details(detections) : DetailValues();
  // A cell's numbers are wanted side by side, which is how the backends have them already.
  if (values.prototypes)
    values.prototypes = tail.node(Transpose{{0, 2, 3, 1}}, {*values.prototypes});
  detections.resize(kDetectionSources);  // Those stay on the device.
  for (const auto& value :
       {values.keypoints, values.rotated_boxes, values.masks, values.prototypes}) {
    if (value) detections.push_back(*value);
  }
  return detections;
}

}  // namespace boxcar
