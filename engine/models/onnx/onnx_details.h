#pragma once

#include "engine/models/detail_spec.h"
#include "engine/models/onnx/output_columns.h"
#include "engine/models/parts/box_head.h"

namespace boxcar {

/// Where an ONNX graph has its masks, keypoints or rotated boxes. A YOLO has them in the columns
/// after its scores, and torchvision in outputs of their own.
class OnnxDetails {
 public:
  /// From `output_details` and `keypoint_shape`. Fails if the graph lacks what they say.
  OnnxDetails(const Export& file, Form form, SettingsReader& settings);

  const DetailSpec& spec() const { return spec_; }
  /// How many columns of a YOLO's table they take.
  int64_t columns() const { return columns_; }
  /// The graph's values that are needed besides that table.
  ValueIds values() const;

  /// The head with its details, as finish_detections() gives them. `outputs` are the file's.
  ValueIds append(GraphTail& tail, const BoxHead& head, const OutputColumns& columns,
                  const ValueIds& outputs, ValueId sizes, ValueId thresholds,
                  std::optional<float> across_classes) const;

 private:
  void find_in_yolo(const Export& file, Form form, bool masks);
  void find_in_torchvision(const Export& file, bool masks);
  DetailValues from_columns(GraphTail& tail, ValueId rows, ValueId boxes) const;
  DetailValues from_torchvision(GraphTail& tail, const ValueIds& detections) const;

  DetailSpec spec_;
  int numbers_of_keypoint_ = 3;
  int64_t columns_ = 0;
  std::optional<ValueId> masks_;  ///< The prototypes, or torchvision's squares.
  std::optional<ValueId> keypoints_;
  std::optional<ValueId> keypoint_scores_;
};

}  // namespace boxcar
