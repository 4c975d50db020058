#pragma once

#include "engine/models/onnx/exporters/export.h"
#include "engine/models/settings/settings_reader.h"

namespace boxcar {

/// What a graph's outputs mean. docs/onnx.md has their shapes.
enum class Form { kBoxes, kDetr, kRtDetr, kYolo, kYoloV5, kYoloEndToEnd, kClassifier, kCustom };

const std::vector<std::string>& form_names();

inline bool is_yolo(Form form) {
  return form == Form::kYolo || form == Form::kYoloV5 || form == Form::kYoloEndToEnd;
}

struct ChosenForm {
  Form form = Form::kBoxes;
  std::string name;  ///< The form's, or for a custom one its exporter's.
};

/// From the settings, or else from the file's evidence, in which case its exporter's settings fill
/// in those that are not set. Fails if there is neither. `stock` is the source of an exporter's
/// stock settings.
ChosenForm choose_form(const Export& file, SettingsReader& settings, Source stock);

/// The outputs that would suit a form other than kCustom, by their names, shapes and types: boxes,
/// scores and labels; logits and boxes; or the only one. None if they are not all there.
std::vector<size_t> find_outputs(const Export& file, Form form);

}  // namespace boxcar
