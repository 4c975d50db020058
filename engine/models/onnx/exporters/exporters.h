#pragma once

#include <utility>

#include "engine/base/datum.h"
#include "engine/models/onnx/exporters/export.h"

// Who exported an ONNX file, and so what it means. The evidence is metadata, names that only one
// exporter uses, or a structure that only one family has. The outputs' shapes alone are none.

namespace boxcar {

/// A line of the model.yaml that would describe an export.
struct Line {
  Line(const char* name, Datum datum) : key(name), value(std::move(datum)) {}
  Line(const char* name, const char* text) : Line(name, Datum::string(text)) {}
  Line(const char* name, double number) : Line(name, Datum::number(number)) {}
  Line(const char* name, int number) : Line(name, Datum::number(number)) {}

  const char* key;
  Datum value;
};

struct Finding {
  std::string exporter;
  std::string form;           ///< Its `output_form`.
  std::vector<Line> found;    ///< What follows from the evidence.
  std::vector<Line> assumed;  ///< The exporter's stock settings, which training may have changed.
  /// Whether only the user can tell the range of its pixels, if the graph does not show it.
  bool needs_pixel_range = false;
};

/// Nothing if the file has no evidence.
std::optional<Finding> recognise_exporter(const Export& file);

// One for each exporter, in a file of its name.
std::optional<Finding> recognise_mmdeploy(const Export& file);
std::optional<Finding> recognise_paddle_detection(const Export& file);
std::optional<Finding> recognise_pytorch_ssd(const Export& file);
std::optional<Finding> recognise_rf_detr(const Export& file);
std::optional<Finding> recognise_rt_detr(const Export& file);
std::optional<Finding> recognise_tensorflow(const Export& file);
std::optional<Finding> recognise_torchvision(const Export& file);
std::optional<Finding> recognise_transformers(const Export& file);
std::optional<Finding> recognise_ultralytics(const Export& file);
std::optional<Finding> recognise_yolo_nas(const Export& file);
std::optional<Finding> recognise_yolov5(const Export& file);
std::optional<Finding> recognise_yolov6(const Export& file);
std::optional<Finding> recognise_yolov7(const Export& file);
std::optional<Finding> recognise_yolov9(const Export& file);
std::optional<Finding> recognise_yolox(const Export& file);

/// `output_columns`, from each output's name and parts.
Line columns(const std::vector<std::pair<std::string, std::vector<std::string>>>& outputs);

/// How many mask coefficients each box of a YOLO has, by its output of prototypes.
int64_t count_prototypes(const Export& file);

/// Values of a graph of torchvision's, each with a row for each of its boxes.
struct TorchvisionDetails {
  /// [boxes, 1, M, M], from before the graph pastes each into a map of the whole image.
  std::optional<size_t> mask_squares;
  std::optional<size_t> keypoints;        ///< [boxes, K, 3]
  std::optional<size_t> keypoint_scores;  ///< [boxes, K]
};
TorchvisionDetails find_torchvision_details(const Export& file);

}  // namespace boxcar
