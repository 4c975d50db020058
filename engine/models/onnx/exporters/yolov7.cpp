// YOLOv7's --end2end export gives one table for the whole batch. Other exporters have seven columns
// in other orders, so the evidence is where each comes from.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_yolov7(const Export& file) {
  const Export::Output& output = file.outputs()[0];
  const std::vector<size_t> parts = file.inputs(output.value);
  if (output.shape.size() != 2 || file.op(output.value) != "Concat" || parts.size() != 4 ||
      file.op(file.origin(parts[0])) != "NonMaxSuppression" ||
      file.op(file.origin(parts[1])) != "MatMul" ||  // Which turns centres into corners.
      file.op(file.origin(parts[2])) != "TopK") {    // An ArgMax.
    return std::nullopt;
  }
  return Finding{"yolov7",
                 "custom",
                 {columns({{output.name, {"image", "box", "label", "score"}}})},
                 {{"resize", "letterbox"},
                  {"fixed_size", Datum::numbers({640, 640})},
                  {"image_mean", 0},
                  {"image_std", 1}}};
}

}  // namespace boxcar
