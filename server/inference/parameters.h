#pragma once

#include "inference/inference.pb.h"
#include "server/pipeline/request.h"

namespace boxcar {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

/// The value in text, whatever its type, since some clients can send only strings.
std::optional<std::string> find_parameter(const Parameters& parameters, const std::string& name);

/// False if it is missing.
bool is_switched_on(const Parameters& parameters, const std::string& name);

/// Fails on a parameter that would have no effect: one that is misspelt, is on a tensor when it
/// belongs to the request, or is neither any model's nor among this one's, which are `known`.
void check_parameter_names(const inference::ModelInferRequest& message,
                           std::vector<std::string> known);

/// Sets the options that the parameters name.
void read_parameters(const Parameters& parameters, Request& request);

}  // namespace boxcar
