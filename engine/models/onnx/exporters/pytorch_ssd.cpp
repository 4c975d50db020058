// pytorch-ssd and its descendants, such as UltraFace. The graph decodes its boxes, and leaves the
// NMS to the caller.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_pytorch_ssd(const Export& file) {
  if (file.outputs().size() != 2 || !file.has_weight("classification_headers.") ||
      !file.has_weight("regression_headers.")) {
    return std::nullopt;
  }
  const Export::Output& scores = file.outputs()[0];
  const Export::Output& boxes = file.outputs()[1];
  const size_t softmax = file.origin(scores.value);
  // Corners are the centre less and plus half the size. Some exports leave that step out.
  if (file.op(softmax) != "Softmax" || file.op(boxes.value) != "Concat" ||
      file.input_ops(boxes.value) != std::vector<std::string_view>{"Sub", "Add"}) {
    return std::nullopt;
  }
  // The SSDs read six feature maps, and UltraFace four.
  const bool is_ultraface = file.inputs(file.origin(file.inputs(softmax)[0])).size() == 4;
  const bool is_vgg = file.has_weight("source_layer_add_ons.");
  return Finding{is_ultraface ? "ultraface" : "pytorch_ssd",
                 "custom",
                 {columns({{scores.name, {"class_scores"}}, {boxes.name, {"box"}}}),
                  {"background_class", "first"},
                  {"multi_label", Datum::boolean(true)},
                  {"normalized_boxes", Datum::boolean(true)}},
                 {{"resize", "stretch"},
                  {"interpolation", "opencv-linear"},
                  {"rescale_factor", 1},
                  {"image_mean", is_vgg ? Datum::numbers({123, 117, 104}) : Datum::number(127)},
                  {"image_std", is_vgg ? 1 : 128},
                  {"box_nms_thresh", is_ultraface ? 0.3 : 0.45},
                  {"box_score_thresh", is_ultraface ? 0.7 : 0.4}}};
}

}  // namespace boxcar
