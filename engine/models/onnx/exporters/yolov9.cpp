// The YOLOv9 repository has YOLOv5's metadata, and a head without objectness. Unless the model was
// converted, the heads that only help with training come before the one that detects.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_yolov9(const Export& file) {
  const std::vector<Export::Output>& outputs = file.outputs();
  const Shape& shape = outputs[0].shape;
  size_t last = 0;
  while (last + 1 < outputs.size() && outputs[last + 1].shape == shape) ++last;
  if (shape.size() != 3 || !file.metadata("task").empty()) return std::nullopt;

  const std::optional<int64_t> classes = file.named_classes();
  const int64_t numbers = classes.value_or(0) + count_prototypes(file);
  // Without metadata, the second head's own weights tell.
  const bool fits = classes ? shape[1] == 4 + numbers && shape[2] != 5 + numbers
                            : last > 0 && file.has_weight(".dfl2.conv.");
  if (!fits) return std::nullopt;
  return Finding{"yolov9",
                 "yolo",
                 {{"output_names", Datum::strings({outputs[last].name})}},
                 {{"box_nms_thresh", 0.45}}};
}

}  // namespace boxcar
