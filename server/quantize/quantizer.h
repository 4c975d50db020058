#pragma once

#include <string>
#include <vector>

#include "server/evaluation/annotations.h"
#include "server/loading/load_model.h"
#include "server/pipeline/pipeline_options.h"
#include "server/quantize/report.h"

namespace boxcar {

struct QuantizeOptions {
  std::string model;
  std::vector<std::string> photos;  ///< Photos and folders of them, or one data.yaml.
  std::string output;
  AnnotationOptions annotations;  ///< Its path may be empty.
  double max_drop = 1;
  bool force = false;
  ModelOptions loading;
  PipelineOptions limits;
};

/// Calibrates, finds the layers that can be int8, and writes the folder. Logs its progress.
QuantizeReport quantize(const QuantizeOptions& options);

}  // namespace boxcar
