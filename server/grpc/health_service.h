#pragma once

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/grpc/call.h"

namespace boxcar {

using HealthService = grpc::health::v1::Health::AsyncService;

/// Answers the service's calls until its server shuts down. The server as a whole ("") and
/// boxcar.v1.Detector are SERVING while the pipeline is ready.
void serve_health(HealthService& service, CallEnvironment& environment);

}  // namespace boxcar
