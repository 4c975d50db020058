// Roboflow's RF-DETR, and LW-DETR before it, have mmdeploy's names for their boxes and logits.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_rf_detr(const Export& file) {
  const Export::Output* dets = file.output("dets");
  const Export::Output* labels = file.output("labels");
  if (dets == nullptr || labels == nullptr || dets->shape.size() != 3 || dets->shape[2] != 4 ||
      labels->shape.size() != 3 || !file.has("GridSample")) {
    return std::nullopt;
  }
  return Finding{"rf_detr",
                 "rt_detr",
                 {{"output_names", Datum::strings({"labels", "dets"})}},
                 {{"image_mean", Datum::numbers({0.485, 0.456, 0.406})},
                  {"image_std", Datum::numbers({0.229, 0.224, 0.225})}}};
}

}  // namespace boxcar
