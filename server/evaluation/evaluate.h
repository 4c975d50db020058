#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/evaluation/coco_metrics.h"
#include "server/loading/load_model.h"

namespace boxcar {

struct EvaluateOptions {
  std::string model;
  std::string folder;
  std::string annotations;
  /// Without a threshold, it has the one at which the model's own framework measures mAP.
  RequestOptions request;
  std::vector<double> keypoint_sigmas;  ///< Empty for usual_keypoint_sigmas().
  ModelOptions loading;
  PipelineOptions pipeline;
};

struct Evaluation {
  std::string model;
  float threshold = 0;
  CocoDataset dataset;  ///< Without the photos that the folder lacks.
  CocoMetrics boxes;
  // These are there if both the model and the annotations have them.
  std::optional<CocoMetrics> masks;
  std::optional<CocoMetrics> keypoints;
};

/// Runs a model on annotated photos, and scores what it finds. Logs its progress.
Evaluation evaluate(const EvaluateOptions& options);

}  // namespace boxcar
