#pragma once

#include "engine/formats/onnx/onnx_file.h"

namespace boxcar {

/// The nodes that the outputs need, in an order that writes each value before it is read: the
/// file's own where that does, as it should. Fails on a cycle.
std::vector<const OnnxNode*> running_order(const OnnxGraph& graph);

}  // namespace boxcar
