#include "engine/models/parts/box_head.h"

namespace boxcar {
namespace {

void transpose(GraphTail& tail, BoxTables& tables) {
  const auto turned = [&](ValueId table) { return tail.node(Transpose{{0, 2, 1}}, {table}); };
  tables.boxes = turned(tables.boxes);
  tables.scores = turned(tables.scores);
  if (tables.objectness) tables.objectness = turned(*tables.objectness);
  if (tables.labels) tables.labels = turned(*tables.labels);
}

/// The first class keeps its column, so that the others keep their ids.
ValueId without_first_class(GraphTail& tail, ValueId scores, int classes, bool transposed) {
  std::vector<float> shifts(classes);
  shifts[0] = -2;  // Below every threshold.
  return tail.node(Add{},
                   {scores, tail.floats(transposed ? Shape{classes, 1} : Shape{classes}, shifts)});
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
  return tail.nodes(select, inputs, kDetectionOutputs);
}

ValueIds finish_detections(GraphTail& tail, ValueIds detections,
                           std::optional<float> across_classes) {
  if (across_classes)
    detections = tail.nodes(NmsAcrossClasses{*across_classes}, detections, kDetectionOutputs);
  detections.resize(kDetectionSources);  // Those stay on the device.
  return detections;
}

}  // namespace boxcar
