#pragma once

#include "boxcar/v1/detector.pb.h"
#include "engine/models/detections.h"
#include "server/pipeline/request_options.h"

// Options and detections, to and from the proto's fields of the same names.

namespace boxcar {

/// Ranges are the pipeline's to check.
RequestOptions read_options(const v1::DetectRequest& message);
void write_options(const RequestOptions& options, v1::DetectRequest& message);

Detections read_detections(const v1::DetectResponse& message);
void write_detections(const Detections& detections, v1::DetectResponse& message);

}  // namespace boxcar
