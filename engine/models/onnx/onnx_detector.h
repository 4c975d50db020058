#pragma once

#include "engine/formats/onnx/onnx_model.h"
#include "engine/models/detector_graph.h"

namespace boxcar {

/// The settings that only an imported graph has, or that not every model has.
SettingKeys onnx_keys();

/// Works out what an imported graph takes and gives. With `strict`, an assumed setting is an error.
DetectorGraph adopt_onnx_graph(OnnxModel model, Settings settings, bool strict);

}  // namespace boxcar
