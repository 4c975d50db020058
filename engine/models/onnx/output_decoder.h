#pragma once

#include <optional>

#include "engine/models/detector.h"
#include "engine/models/onnx/output_form.h"

namespace boxcar {

/// Turns an ONNX graph's outputs into detections, as its framework's own code does.
struct OutputDecoder {
  enum class BoxFormat { kXyxy, kYxyx, kXywh, kCxcywh };

  /// The detections of one image of a run, best first. `outputs` are in OutputForm's order.
  std::vector<Detection> decode(const std::vector<Tensor>& outputs, int64_t image,
                                const DetectorBatch::Image& request) const;

  Form form = Form::kBoxes;
  int64_t classes = 0;
  bool scores_are_logits = false;
  BoxFormat box_format = BoxFormat::kXyxy;
  bool normalized_boxes = false;
  std::optional<float> nms_threshold;           ///< Within each class.
  std::optional<float> agnostic_nms_threshold;  ///< Then across classes.
  size_t most = 0;
};

}  // namespace boxcar
