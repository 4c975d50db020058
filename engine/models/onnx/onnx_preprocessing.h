#pragma once

#include "engine/models/onnx/onnx_inputs.h"
#include "engine/models/onnx/output_form.h"

namespace boxcar {

/// What to do to an image for this graph: what the settings say, and otherwise what is usual for
/// models of its form. Fails, naming the settings, where nothing is usual.
InputSpec read_onnx_preprocessing(const OnnxModel& model, const OnnxInputs& inputs, Form form,
                                  SettingsReader& settings);

}  // namespace boxcar
