#pragma once

#include <string>
#include <vector>

#include "inference/inference.pb.h"
#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"

// What a model takes and gives, as the protocol describes it.

namespace boxcar {

inline constexpr const char* kImageInput = "image";

struct WirePort {
  std::string name;
  std::string datatype;
  Shape shape;
};

std::vector<WirePort> inputs_of(const Model& model);
std::vector<WirePort> outputs_of(const Model& model);

inference::ModelMetadataResponse metadata_of(const Model& model);
inference::ModelConfig config_of(const Model& model, const BatchingOptions& defaults, int workers);

}  // namespace boxcar
