#include "engine/models/onnx/exporters/exporters.h"

#include <array>

namespace boxcar {

std::optional<Finding> recognise_exporter(const Export& file) {
  // Names come before structure, since one project's network may have another's ending.
  constexpr std::array kExporters = {
      recognise_mmdeploy,         recognise_tensorflow,   recognise_rt_detr,
      recognise_rf_detr,          recognise_transformers, recognise_pytorch_ssd,
      recognise_paddle_detection, recognise_yolo_nas,     recognise_yolov6,
      recognise_yolov7,           recognise_yolov9,       recognise_ultralytics,
      recognise_yolov5,           recognise_yolox,        recognise_torchvision};
  for (const auto recognise : kExporters) {
    if (std::optional<Finding> finding = recognise(file)) return finding;
  }
  return std::nullopt;
}

Line columns(const std::vector<std::pair<std::string, std::vector<std::string>>>& outputs) {
  std::vector<std::string> names;
  std::vector<Datum> parts;
  names.reserve(outputs.size());
  parts.reserve(outputs.size());
  for (const auto& [name, own] : outputs) {
    names.push_back(name);
    parts.push_back(Datum::strings(own));
  }
  return {"output_columns", Datum::map(std::move(names), std::move(parts))};
}

int64_t count_prototypes(const Export& file) {
  const std::vector<Export::Output>& outputs = file.outputs();
  return outputs.size() == 2 && outputs[1].shape.size() == 4 ? outputs[1].shape[1] : 0;
}

}  // namespace boxcar
