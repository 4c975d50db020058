// Ultralytics' package writes its task, its head and its classes into the metadata. Where a tool
// has dropped that, the plain head is known by its weights' names and its last nodes.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {
namespace {

using Ops = std::vector<std::string_view>;

/// Centres and sizes, times the strides, and then the classes' scores.
bool has_plain_head(const Export& file) {
  const size_t table = file.outputs()[0].value;
  if (!file.has_weight(".dfl.conv.") || file.op(table) != "Concat" ||
      file.input_ops(table) != Ops{"Mul", "Sigmoid"}) {
    return false;
  }
  const Ops halves = file.input_ops(file.inputs(file.inputs(table)[0])[0]);
  return halves == Ops{"Div", "Sub"} || halves == Ops{"Mul", "Sub"};
}

/// Older versions give every class's score, and newer ones the best queries with their labels.
Finding rt_detr(const Export& file) {
  const Export::Output& output = file.outputs()[0];
  const bool labelled = file.inputs(output.value).size() == 3;
  return {"ultralytics_rt_detr",
          "custom",
          {labelled ? columns({{output.name, {"box", "score", "label"}}})
                    : columns({{output.name, {"box", "class_scores"}}}),
           {"box_format", "cxcywh"},
           {"normalized_boxes", Datum::boolean(true)},
           {"box_nms_thresh", "none"}},
          {{"resize", "stretch"},
           {"interpolation", "opencv-linear"},
           {"image_mean", 0},
           {"image_std", 1},
           {"box_score_thresh", 0.25}}};
}

/// What the task adds to the boxes. Some exports have lost their prototypes or their `kpt_shape`.
std::vector<Line> details_of(const Export& file, const std::string& task) {
  if (task == "obb") return {Line("output_details", "rotated_boxes")};
  if (task == "segment" && count_prototypes(file) > 0) return {Line("output_details", "masks")};
  if (task == "pose" && !file.metadata("kpt_shape").empty())
    return {Line("output_details", "keypoints")};
  return {};
}

}  // namespace

std::optional<Finding> recognise_ultralytics(const Export& file) {
  const std::string task = file.metadata("task");
  const std::optional<int64_t> classes = file.named_classes();
  const Export::Output& output = file.outputs()[0];
  const Shape& shape = output.shape;
  const Finding plain{"ultralytics", "yolo", details_of(file, task)};
  if (task.empty() || !classes) {
    return file.outputs().size() == 1 && has_plain_head(file) ? std::optional(plain) : std::nullopt;
  }
  if (task == "classify") {
    return Finding{"ultralytics", "classifier", {}, {{"image_mean", 0}, {"image_std", 1}}};
  }
  if (task != "detect" && task != "segment" && task != "pose" && task != "obb") return std::nullopt;

  // Before the metadata named the head, the decoder's weights tell.
  const std::string head = file.metadata("head");
  if (head == "RTDETRDecoder" ||
      (head.empty() && file.has("GridSample") && file.has_weight("dec_bbox_head."))) {
    return file.op(output.value) == "Concat" ? std::optional(rt_detr(file)) : std::nullopt;
  }
  if (file.metadata("end2end") == "True" ||
      file.metadata("args").find("'nms': True") != std::string::npos) {
    return Finding{"ultralytics", "yolo_end2end", plain.found};
  }
  // Other tools add an ending of their own, and leave the metadata as it was.
  if (shape.size() != 3 || file.has("NonMaxSuppression")) return std::nullopt;
  if (file.has("TopK") && shape[2] == 6) return Finding{"ultralytics", "yolo_end2end"};
  const int64_t further = shape[1] - 4 - *classes;
  const bool fits = task == "pose" ? further > 0 && file.op(output.value) == "Concat"
                                   : further == (task == "obb" ? 1 : count_prototypes(file));
  return fits ? std::optional(plain) : std::nullopt;
}

}  // namespace boxcar
