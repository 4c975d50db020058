// transformers' DETR and RT-DETR, where no config.json is beside them. They are known by their
// weights' names, and by boxes that are still as the last sigmoid gave them.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_transformers(const Export& file) {
  const std::vector<Export::Output>& outputs = file.outputs();
  if (outputs.size() < 2 || outputs[0].shape.size() != 3) return std::nullopt;
  size_t boxes = file.origin(outputs[1].value);
  // RT-DETR stacks every layer's boxes, and takes the last.
  if (file.op(boxes) == "Concat") boxes = file.origin(file.inputs(boxes).back());
  if (file.op(boxes) != "Sigmoid") return std::nullopt;

  const Line names{"output_names", Datum::strings({outputs[0].name, outputs[1].name})};
  if (file.has_weight("decoder_input_proj.") || file.has_weight("enc_score_head.")) {
    return file.has_weight("class_embed.")
               ? std::optional(Finding{"transformers", "rt_detr", {names}})
               : std::nullopt;
  }
  // Conditional DETR has the same names and more, and scores its classes otherwise.
  if (!file.has_weight("class_labels_classifier.bias") || !file.has_weight("input_projection.") ||
      file.has_weight("ref_point_head.") || file.has_weight("query_scale.")) {
    return std::nullopt;
  }
  return Finding{"transformers", "detr", {names}};
}

}  // namespace boxcar
