#include "engine/models/onnx/onnx_details.h"

#include <array>
#include <tuple>
#include <utility>

#include "engine/models/onnx/exporters/exporters.h"
#include "engine/models/onnx/onnx_head.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar {
namespace {

enum Detail : size_t { kNone, kMasks, kKeypoints, kRotatedBoxes, kDetails };
using Details = std::array<bool, kDetails>;

constexpr const char* kCure = "; correct it, or set it to none for boxes alone";

/// One name, or a list of them.
Details parse_details(const Datum& value) {
  Details given{};
  for (const Datum& name : value.is_list() ? value.as_list() : std::vector{value})
    given.at(parse_choice(name, {"none", "masks", "keypoints", "rotated_boxes"})) = true;
  return given;
}

std::pair<int, int> parse_keypoint_shape(const Datum& value) {
  const std::vector<Datum>& shape = value.as_list();
  require(shape.size() == 2, "expected the count of keypoints, and 2 or 3 numbers for each");
  return {static_cast<int>(shape[0].as_int(1, kMostBoxes)),
          static_cast<int>(shape[1].as_int(2, 3))};
}

/// From a list with a row for each of one image's boxes. There may be none, and an unused detection
/// still names the first.
ValueId surviving_of_list(GraphTail& tail, ValueId list, const ValueIds& detections) {
  const ValueId longer = tail.node(
      Pad{}, {tail.node(Cast{}, {list}), tail.list({0, 1}), tail.scalar(0), tail.list({0})});
  return surviving_rows(tail, tail.node(Unsqueeze{}, {longer, tail.list({0})}), detections);
}

}  // namespace

OnnxDetails::OnnxDetails(const Export& file, Form form, SettingsReader& settings) {
  const Details given = settings.optional("output_details", parse_details).value_or(Details{});
  const int count = given[kMasks] + given[kKeypoints] + given[kRotatedBoxes];
  require(given[kKeypoints] || !settings.is_given("keypoint_shape"),
          "keypoint_shape is for `output_details: keypoints`; set that too");
  if (count == 0) return;
  if (given[kKeypoints]) {
    require(settings.has("keypoint_shape"),
            "output_details: set keypoint_shape too, such as [17, 3] for x, y and a score");
    std::tie(spec_.keypoints, numbers_of_keypoint_) =
        settings.read("keypoint_shape", {}, parse_keypoint_shape);
    if (spec_.keypoints == kCocoKeypoints) name_coco_keypoints(spec_);
  }
  spec_.rotated_boxes = given[kRotatedBoxes];
  with_context("output_details", [&] {
    if (form == Form::kBoxes && !spec_.rotated_boxes)
      return find_in_torchvision(file, given[kMasks]);
    require(is_yolo(form) && count == 1, "output_form ", form_names()[static_cast<size_t>(form)],
            " cannot have these", kCure);
    find_in_yolo(file, form, given[kMasks]);
  });
}

void OnnxDetails::find_in_yolo(const Export& file, Form form, bool masks) {
  columns_ = spec_.rotated_boxes ? 1 : int64_t{spec_.keypoints} * numbers_of_keypoint_;
  if (!masks) return;
  columns_ = count_prototypes(file);
  require(columns_ > 0, "masks need a second output of prototypes, but the graph has ",
          file.describe_outputs(), kCure);
  spec_.masks = form == Form::kYoloV5 ? MaskKind::kYoloV5 : MaskKind::kUltralytics;
  masks_ = file.outputs()[1].value;
}

void OnnxDetails::find_in_torchvision(const Export& file, bool masks) {
  const TorchvisionDetails found = find_torchvision_details(file);
  if (masks) {
    require(found.mask_squares.has_value(), "the graph does not paste masks as torchvision's do",
            kCure);
    spec_.masks = MaskKind::kTorchvision;
    masks_ = found.mask_squares;
  }
  if (spec_.keypoints > 0) {
    require(found.keypoints && found.keypoint_scores,
            "the graph does not give keypoints and their scores as torchvision's do", kCure);
    keypoints_ = found.keypoints;
    spec_.keypoint_threshold = 2;  // A logit.
    keypoint_scores_ = found.keypoint_scores;
  }
}

ValueIds OnnxDetails::values() const {
  ValueIds needed;
  for (const std::optional<ValueId>& value : {masks_, keypoints_, keypoint_scores_}) {
    if (value) needed.push_back(*value);
  }
  return needed;
}

DetailValues OnnxDetails::from_columns(GraphTail& tail, ValueId rows, ValueId boxes) const {
  if (masks_) return {.masks = rows, .prototypes = tail.node(Cast{}, {*masks_})};
  if (spec_.rotated_boxes) return {.rotated_boxes = tail.node(Concat{2}, {boxes, rows})};
  return {.keypoints = keypoints_from_rows(tail, rows, spec_.keypoints, numbers_of_keypoint_)};
}

DetailValues OnnxDetails::from_torchvision(GraphTail& tail, const ValueIds& detections) const {
  DetailValues values;
  if (masks_) {
    const ValueId squares = tail.node(Squeeze{}, {*masks_, tail.list({1})});
    values.masks = surviving_of_list(tail, squares, detections);
  }
  if (keypoints_ && keypoint_scores_) {
    // Their own third number is always 1.
    const ValueId scores = tail.node(Unsqueeze{}, {*keypoint_scores_, tail.list({2})});
    const ValueId points = tail.node(Concat{2}, {tail.cut(*keypoints_, 2, 0, 2), scores});
    values.keypoints = surviving_of_list(tail, points, detections);
  }
  return values;
}

ValueIds OnnxDetails::append(GraphTail& tail, const BoxHead& head, const OutputColumns& columns,
                             const ValueIds& outputs, ValueId sizes, ValueId thresholds,
                             std::optional<float> across_classes) const {
  OutputTables tables = cut_tables(tail, columns, outputs);
  const std::optional<ValueId> own = tables.details;
  if (spec_.rotated_boxes) {
    require(head.box_format == BoxFormat::kCxcywh && !head.grid && !head.normalized_boxes,
            "rotated boxes are centres and sizes in pixels; remove box_format, normalized_boxes "
            "and grid_coding");
    tables.angles = own;
  }
  const auto details = [&](const ValueIds& detections) {
    if (!own) return from_torchvision(tail, detections);
    const auto surviving = [&](ValueId table, int64_t numbers) {
      return columns.transposed ? surviving_columns(tail, table, numbers, detections)
                                : surviving_rows(tail, table, detections);
    };
    ValueId rows = surviving(*own, columns_);
    // YOLOv5's NMS multiplies the weights by the objectness, as it does the scores.
    if (spec_.masks == MaskKind::kYoloV5 && tables.objectness)
      rows = tail.node(Mul{}, {rows, surviving(*tables.objectness, 1)});
    return from_columns(tail, rows, spec_.rotated_boxes ? surviving(tables.boxes, 4) : rows);
  };
  return finish_detections(tail, head.append(tail, tables, sizes, thresholds), across_classes,
                           details);
}

}  // namespace boxcar
