// TensorFlow's Object Detection API, through tf2onnx. Its graphs take bytes, and prepare them.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_tensorflow(const Export& file) {
  for (const std::string suffix : {"", ":0"}) {
    std::vector<std::string> names = {"detection_boxes", "detection_scores", "detection_classes"};
    bool whole = file.output("num_detections" + suffix) != nullptr;
    for (std::string& name : names) whole &= file.output(name += suffix) != nullptr;
    if (!whole) continue;
    return Finding{"tensorflow",
                   "boxes",
                   {{"output_names", Datum::strings(names)},
                    {"box_format", "yxyx"},
                    {"normalized_boxes", Datum::boolean(true)},
                    {"resize", file.images().size_is_fixed ? "stretch" : "none"}}};
  }
  return std::nullopt;
}

}  // namespace boxcar
