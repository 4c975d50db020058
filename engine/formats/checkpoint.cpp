#include "engine/formats/checkpoint.h"

#include "engine/models/onnx/onnx_detector.h"

namespace boxcar {

DetectorGraph build_graph(Checkpoint checkpoint, bool strict) {
  if (checkpoint.onnx) {
    return adopt_onnx_graph(std::move(*checkpoint.onnx), std::move(checkpoint.settings), strict);
  }
  return build_detector_graph(std::move(checkpoint.weights), std::move(checkpoint.settings), strict,
                              checkpoint.backbone.get());
}

}  // namespace boxcar
