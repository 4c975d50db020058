// PaddleDetection through paddle2onnx, which spells Paddle's NMS out as a table of labels, scores
// and boxes. How an image is prepared differs by model, and is in the infer_cfg.yml beside the
// graph.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_paddle_detection(const Export& file) {
  const Export::Output& output = file.outputs()[0];
  const size_t table = file.origin(output.value);
  const std::vector<size_t> parts = file.inputs(table);
  // Paddle numbers each layer's weights, as in conv2d_0.w_0.
  if (!file.has_weight(".w_0") || output.shape.size() != 2 || file.op(table) != "Concat" ||
      parts.size() != 3 || file.op(file.origin(parts[0])) != "NonMaxSuppression") {
    return std::nullopt;
  }
  return Finding{"paddle_detection",
                 "custom",
                 {columns({{output.name, {"label", "score", "box"}}})},
                 {{"box_score_thresh", 0.5}}};
}

}  // namespace boxcar
