#pragma once

#include "engine/models/architecture.h"
#include "engine/models/onnx/onnx_model.h"

namespace boxcar {

/// Works out what an imported graph takes and gives. With `strict`, an assumed setting is an error.
DetectorGraph adopt_onnx_graph(OnnxModel model, Settings settings, bool strict);

}  // namespace boxcar
