#pragma once

#include "boxcar/v1/detector.pb.h"
#include "server/pipeline/request.h"

// Options and detections, to and from the proto's fields of the same names.

namespace boxcar {

/// Fails on a word that is none of an option's. Ranges are the pipeline's to check.
RequestOptions read_options(const v1::DetectRequest& message);
void write_options(const RequestOptions& options, v1::DetectRequest& message);

/// Fills in a reply's `detections`, `details` and `masks`.
void read_detections(const v1::DetectResponse& message, Reply& reply);
void write_detections(const Reply& reply, v1::DetectResponse& message);

/// Its error, or else its model, size, detections and timings.
void write_reply(const Reply& reply, v1::DetectResponse& message);

void write_details(const DetailSpec& details, v1::Details& message);

}  // namespace boxcar
