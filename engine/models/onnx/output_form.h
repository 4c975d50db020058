#pragma once

#include "engine/graph/inference.h"
#include "engine/models/onnx/onnx_model.h"
#include "engine/models/settings_reader.h"

namespace boxcar {

/// What a graph's outputs mean. docs/onnx.md has their shapes.
enum class Form { kBoxes, kDetr, kRtDetr, kYolo, kYoloV5, kYoloEndToEnd, kClassifier };

const std::vector<std::string>& form_names();

inline bool is_yolo(Form form) {
  return form == Form::kYolo || form == Form::kYoloV5 || form == Form::kYoloEndToEnd;
}

struct OutputForm {
  Form form = Form::kBoxes;
  /// Among the file's outputs: boxes, scores and labels; logits and boxes; or the only one.
  std::vector<size_t> outputs;
  /// Those outputs' shapes at the example, with kAny where only a run can tell.
  std::vector<Shape> shapes;

  size_t scores() const { return outputs[form == Form::kBoxes ? 1 : 0]; }
};

/// From `output_form` and `output_names`, or else from the outputs' names and shapes. The
/// example has `batch` images.
OutputForm recognise_outputs(const OnnxModel& model, const std::vector<Known>& example,
                             int64_t batch, SettingsReader& settings);

}  // namespace boxcar
