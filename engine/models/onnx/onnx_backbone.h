#pragma once

#include "engine/formats/onnx/onnx_model.h"
#include "engine/models/parts/fpn.h"

namespace boxcar {

/// Moves an exported backbone into `graph`, where it reads `images`. Its outputs are the levels
/// "0", "1" and so on.
std::vector<Level> join_backbone(GraphBuilder& graph, OnnxModel& backbone, ValueId images);

}  // namespace boxcar
