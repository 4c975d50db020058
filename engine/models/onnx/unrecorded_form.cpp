#include "engine/models/onnx/unrecorded_form.h"

#include "engine/models/onnx/output_form.h"

namespace boxcar {

const char* unrecorded_form(const Export& file) {
  const auto has = [&](Form form) { return !find_outputs(file, form).empty(); };
  if (has(Form::kBoxes)) return "boxes";
  if (has(Form::kDetr)) return file.has("GridSample") ? "rt_detr" : "detr";
  const Shape& shape = file.outputs()[0].shape;
  const bool selects = file.has("NonMaxSuppression") || file.has("TopK");
  if (has(Form::kClassifier) && !selects) return "classifier";
  if (!has(Form::kYolo)) return nullptr;
  if (selects) return "yolo_end2end";
  return shape[1] < shape[2] ? "yolo" : "yolov5";
}

}  // namespace boxcar
