#pragma once

#include <memory>
#include <optional>

#include "boxcar/v1/detector.pb.h"
#include "server/grpc/method.h"
#include "server/grpc/stream_tracker.h"

// What boxcar.v1.Detector's messages mean, whatever carries them.

namespace boxcar {

/// Where a stream's frame is tracked, if it asks to be. A lone request has no tracker.
struct FrameContext {
  std::shared_ptr<StreamTracker> tracker;
  TimePoint arrival;
};

/// Responds with a DetectResponse: the detections, or why there are none, which may be `refusal`.
/// It takes the image out of `message`. The caller must have a `call`.
void answer_detect(Pipeline& pipeline, const FrameContext& frame, v1::DetectRequest& message,
                   const Caller& caller, const std::optional<Error>& refusal,
                   const Respond& respond);

v1::ListModelsResponse describe_models(const Pipeline& pipeline);

}  // namespace boxcar
