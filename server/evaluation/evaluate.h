#pragma once

#include <string>

#include "engine/evaluation/coco_metrics.h"
#include "server/loading/load_model.h"

namespace boxcar {

struct EvaluateOptions {
  std::string model;
  std::string folder;
  std::string annotations;
  /// Without a threshold, it has the one at which the model's own framework measures mAP.
  RequestOptions request;
  ModelOptions loading;
  PipelineOptions pipeline;
};

struct Evaluation {
  std::string model;
  float threshold = 0;
  CocoDataset dataset;  ///< Without the photos that the folder lacks.
  CocoMetrics metrics;
};

/// Runs a model on annotated photos, and scores what it finds. Logs its progress.
Evaluation evaluate(const EvaluateOptions& options);

}  // namespace boxcar
