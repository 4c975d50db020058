#pragma once

#include "engine/models/fpn.h"
#include "engine/models/onnx/onnx_model.h"

namespace boxcar {

/// Moves an exported backbone into `graph`, where it reads `images`. Its outputs are the levels
/// "0", "1" and so on.
std::vector<Level> join_backbone(GraphBuilder& graph, OnnxModel& backbone, ValueId images);

}  // namespace boxcar
