#pragma once

#include "inference/inference.pb.h"
#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"

// What a model takes and gives, as the protocol describes it.

namespace boxcar {

inference::ModelMetadataResponse metadata_of(const Model& model);
inference::ModelConfig config_of(const Model& model, const BatchingOptions& defaults, int workers);

}  // namespace boxcar
