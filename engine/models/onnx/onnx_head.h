#pragma once

#include <optional>

#include "engine/models/onnx/output_form.h"

namespace boxcar {

/// What turns an ONNX graph's outputs into detections, as its framework's own code does.
struct OnnxHead {
  /// The graph's outputs, which are in OutputForm's order, give way to "detections". It gains the
  /// inputs `sizes` and `thresholds`, whose example is of that many `images`.
  void append_to(Graph& graph, int64_t images) const;

  Form form = Form::kBoxes;
  int classes = 0;
  /// Whether the outputs have an axis for the batch.
  bool batched = true;
  bool scores_are_logits = false;
  BoxFormat box_format = BoxFormat::kXyxy;
  bool normalized_boxes = false;
  std::optional<float> nms_threshold;           ///< Within each class.
  std::optional<float> agnostic_nms_threshold;  ///< Then across classes.
  int most = 0;
};

}  // namespace boxcar
