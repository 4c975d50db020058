#pragma once

#include "engine/formats/onnx/onnx_file.h"

namespace boxcar {

/// The graph with each layer that ONNX Runtime's quantize_dynamic has rewritten made a Conv or a
/// MatMul again, of its rounded weights and of activations that are not rounded. The file rounds
/// those by their range over the whole batch, which would make an image's result depend on the
/// others'. The nodes that this leaves unread stay in the graph.
OnnxGraph restore_dynamic_layers(const OnnxGraph& graph);

}  // namespace boxcar
