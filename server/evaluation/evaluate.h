#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/evaluation/coco_metrics.h"
#include "engine/evaluation/confusion.h"
#include "server/evaluation/annotations.h"
#include "server/loading/load_model.h"

namespace boxcar {

struct EvaluateOptions {
  std::string model;
  std::string photos;  ///< A folder, or a data.yaml.
  AnnotationOptions annotations;
  /// Without a threshold, it has the one at which the model's own framework measures mAP.
  RequestOptions request;
  std::vector<double> keypoint_sigmas;  ///< Empty for usual_keypoint_sigmas().
  ModelOptions loading;
  PipelineOptions pipeline;
};

struct Evaluation {
  /// One category's boxes, for operating_point().
  std::span<const RankedDetections> ranked(size_t category) const {
    return {&boxes.ranked[category], 1};
  }

  std::string model;
  float threshold = 0;
  CocoDataset dataset;  ///< Without the photos that the folder lacks.
  CocoMetrics boxes;
  // These are there if both the model and the annotations have them.
  std::optional<CocoMetrics> masks;
  std::optional<CocoMetrics> keypoints;
  OperatingPoint best;        ///< For the boxes, by F1.
  ConfusionMatrix confusion;  ///< At that threshold.
};

/// Runs a model on annotated photos, and scores what it finds. Logs its progress.
Evaluation evaluate(const EvaluateOptions& options);

}  // namespace boxcar
