// Deci's YOLO-NAS, from super-gradients. That library gives the same endings to its other
// detectors, which prepare images otherwise, so the names of the head's weights are needed too.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {
namespace {

/// Corners times the strides, and the classes' scores.
bool has_bare_head(const Export& file) {
  const std::vector<Export::Output>& outputs = file.outputs();
  return outputs.size() == 2 && file.op(outputs[0].value) == "Mul" &&
         file.input_ops(file.inputs(outputs[0].value)[0]) ==
             std::vector<std::string_view>{"Sub", "Add"} &&
         file.op(file.origin(outputs[1].value)) == "Sigmoid";
}

}  // namespace

std::optional<Finding> recognise_yolo_nas(const Export& file) {
  // The heads for poses and for rotated boxes have these layers and more.
  if (!file.has_weight("heads.head1.cls_pred.") || !file.has_weight("heads.head1.reg_pred.") ||
      file.has_weight(".pose_pred.") || file.has_weight(".rot_pred.")) {
    return std::nullopt;
  }
  Finding finding{"yolo_nas",
                  "custom",
                  {},
                  {{"resize", "letterbox"},
                   {"fixed_size", Datum::numbers({640, 640})},
                   {"image_mean", 0},
                   {"image_std", 1}}};
  finding.needs_pixel_range = true;  // export() puts its preprocessing into the graph, or does not.
  if (file.has_outputs({"graph2_pred_boxes", "graph2_pred_scores", "graph2_pred_classes"})) {
    finding.found = {columns({{"graph2_pred_boxes", {"box"}},
                              {"graph2_pred_scores", {"score"}},
                              {"graph2_pred_classes", {"label"}}})};
  } else if (file.has_outputs({"graph2_flat_predictions"})) {
    finding.found = {columns({{"graph2_flat_predictions", {"image", "box", "score", "label"}}})};
  } else if (has_bare_head(file)) {
    finding.needs_pixel_range = false;
    finding.found = {
        columns({{file.outputs()[0].name, {"box"}}, {file.outputs()[1].name, {"class_scores"}}})};
    finding.assumed.insert(finding.assumed.end(),
                           {{"multi_label", Datum::boolean(true)}, {"box_nms_thresh", 0.7}});
  } else {
    return std::nullopt;
  }
  return finding;
}

}  // namespace boxcar
