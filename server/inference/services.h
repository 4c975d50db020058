#pragma once

#include <functional>
#include <string>

#include "server/cameras/cameras.h"
#include "server/inference/inference_service.h"
#include "server/metrics/metrics.h"
#include "server/security/api_keys.h"
#include "server/security/certificates.h"

namespace boxcar {

/// All that a protocol can call. Each part is thread-safe.
struct Services {
  Pipeline& pipeline;
  InferenceService& inference;
  Cameras& cameras;
  Metrics& metrics;
  const ApiKeys& keys;
  const Certificates& certificates;
  int grpc_port;
  /// What only a restart or the operator can mend, or "". Liveness fails with it.
  std::function<std::string()> failure;
  /// What readiness checks say. In --drain-delay it is false, though requests are still taken.
  std::function<bool()> ready;
};

}  // namespace boxcar
