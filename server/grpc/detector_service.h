#pragma once

#include "boxcar/v1/detector.grpc.pb.h"
#include "server/grpc/call.h"

namespace boxcar {

using DetectorService = v1::Detector::WithRawMethod_Detect<v1::Detector::WithRawMethod_DetectStream<
    v1::Detector::WithAsyncMethod_ListModels<v1::Detector::Service>>>;

/// Answers the service's calls until its server shuts down.
void serve_detector(DetectorService& service, CallEnvironment& environment);

}  // namespace boxcar
