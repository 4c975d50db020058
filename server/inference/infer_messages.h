#pragma once

#include <vector>

#include "inference/inference.pb.h"
#include "server/pipeline/model.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// The pipeline's requests for a ModelInferRequest, which loses its data: one for each image, or
/// one of tensors. Each starts as a copy of `common`, whose model is pinned.
std::vector<Request> read_infer_request(inference::ModelInferRequest& message,
                                        const Request& common, int most_images);

/// The outputs that the message asks for, as indices into outputs_of().
std::vector<size_t> wanted_outputs(const inference::ModelInferRequest& message, const Model& model);

/// Adds outputs from those requests' replies, none of which has failed.
void write_outputs(const Model& model, const std::vector<size_t>& wanted,
                   const std::vector<Reply>& replies, inference::ModelInferResponse& response);

}  // namespace boxcar
