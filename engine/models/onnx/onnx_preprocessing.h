#pragma once

#include "engine/models/onnx/onnx_inputs.h"
#include "engine/models/onnx/output_form.h"

namespace boxcar {

/// Records the settings that follow from the graph itself: from a size that it fixes, and from what
/// it does to the image.
InnerSteps read_graphs_own_steps(const OnnxModel& model, const OnnxInputs& inputs,
                                 SettingsReader& settings);

/// What to do to an image for this graph: what the settings say, and otherwise what is usual for
/// models of its form. Fails, naming the settings, where nothing is usual.
InputSpec read_onnx_preprocessing(const OnnxModel& model, const OnnxInputs& inputs,
                                  const InnerSteps& inner, Form form, SettingsReader& settings);

}  // namespace boxcar
