// boxcar.v1.Detector.

#include "server/grpc/detector_methods.h"

#include <cmath>
#include <utility>

#include "server/grpc/detector_messages.h"

namespace boxcar {
namespace {

/// Past this are infinities, and today's date in milliseconds.
constexpr double kFurthestSeconds = 1e12;

PixelFormat to_pixel_format(v1::PixelFormat format) {
  switch (format) {
    case v1::PIXEL_FORMAT_RGB:
      return PixelFormat::kRgb;
    case v1::PIXEL_FORMAT_BGR:
      return PixelFormat::kBgr;
    case v1::PIXEL_FORMAT_GRAY:
      return PixelFormat::kGray;
    default:
      fail(Code::kInvalidArgument,
           "set pixels.format to PIXEL_FORMAT_RGB, PIXEL_FORMAT_BGR or PIXEL_FORMAT_GRAY");
  }
}

/// Where it fails, it has set the id if there is a usable one.
void read_request(v1::DetectRequest& parsed, Request& request) {
  check_id(parsed.id());
  request.id = std::move(*parsed.mutable_id());
  request.model = std::move(*parsed.mutable_model());
  if (parsed.has_pixels()) {
    v1::Pixels& pixels = *parsed.mutable_pixels();
    request.pixels = {pixels.width(), pixels.height(), to_pixel_format(pixels.format())};
    request.image = std::move(*pixels.mutable_data());
  } else {
    request.image = std::move(*parsed.mutable_image());
  }
  request.options = read_options(parsed);
  require(std::abs(parsed.time()) <= kFurthestSeconds, "time must be in seconds, within ",
          kFurthestSeconds, " of 0, and is ", parsed.time());
}

Answer to_answer(const Reply& reply, bool tracked) {
  v1::DetectResponse response;
  response.set_id(reply.id);
  response.set_request_id(reply.call->request_id);
  write_reply(reply, response);
  if (tracked && !reply.error) response.set_tracked(true);
  return {response.SerializeAsString(), reply.error};
}

StreamTime time_of(const v1::DetectRequest& message, TimePoint arrival) {
  if (!message.has_time()) return {Seconds(arrival.time_since_epoch()).count(), false};
  return {message.time(), true};
}

Reader detect_reader(Pipeline& pipeline, const FrameContext& frame = {}) {
  return reader_of<v1::DetectRequest>(
      std::bind_front(answer_detect, std::ref(pipeline), frame),
      [](const v1::DetectRequest& message) { return message.latest_only(); });
}

/// A `latest_only` frame may start long after it is read, so its arrival is noted here.
Reader new_stream_reader(Pipeline& pipeline) {
  return [&pipeline, tracker = std::make_shared<StreamTracker>()](grpc::ByteBuffer& bytes,
                                                                  const Caller& caller) {
    return detect_reader(pipeline, {tracker, steady_now()})(bytes, caller);
  };
}

v1::ListCamerasResponse list_cameras(const Cameras& cameras) {
  v1::ListCamerasResponse response;
  for (const CameraStatus& camera : cameras.list()) {
    v1::Camera& entry = *response.add_cameras();
    entry.set_name(camera.name);
    entry.set_model(camera.model);
    entry.set_connected(camera.connected);
    entry.set_error(valid_utf8(camera.error));
  }
  return response;
}

}  // namespace

void answer_detect(Pipeline& pipeline, const FrameContext& frame, v1::DetectRequest& message,
                   const Caller& caller, const std::optional<Error>& refusal,
                   const Respond& respond) {
  Request request;
  request.belongs_to(caller);
  const auto unread = error_of([&] { read_request(message, request); });
  if (!refusal && !unread) {
    const bool tracked = request.options.track && frame.tracker;
    const auto done = [respond, tracked](const Reply& reply) {
      respond(to_answer(reply, tracked));
    };
    if (!tracked) return pipeline.submit(std::move(request), done);
    return frame.tracker->submit(pipeline, std::move(request), time_of(message, frame.arrival),
                                 done);
  }
  if (refusal && refusal->code() == Code::kDropped) {
    error_of([&] { request.pinned = pipeline.find_model(request.model); });
  }
  respond(to_answer(pipeline.refuse(request, refusal ? *refusal : *unread), false));
}

v1::ListModelsResponse describe_models(const Pipeline& pipeline) {
  if (!pipeline.ready()) fail(Code::kUnavailable, "the server is starting or stopping. Try again");
  v1::ListModelsResponse response;
  for (const ModelHandle& model : pipeline.models()) {
    const DetectorInfo& info = model->info();
    v1::Model& entry = *response.add_models();
    entry.set_name(model->name);
    entry.set_version(model->version);
    entry.set_architecture(info.architecture);
    entry.mutable_labels()->Add(info.labels.begin(), info.labels.end());
    entry.set_threshold(info.score_threshold);
    entry.set_least_threshold(info.score_floor);
    entry.set_first_label_is_class(info.first_label_is_class);
    entry.set_max_detections(info.max_detections);
    entry.set_device(model->device_names());
    entry.set_precision(to_string(model->device().precision));
    if (info.details.any()) write_details(info.details, *entry.mutable_details());
  }
  return response;
}

ServiceMethods detector_methods(const Services& services) {
  Pipeline& pipeline = services.pipeline;
  return {"boxcar.v1.Detector",
          {{"Detect", Right::kUse, detect_reader(pipeline)},
           {"DetectStream", Right::kUse, nullptr, Method::Kind::kStream,
            [&] { return new_stream_reader(pipeline); }},
           {"Watch", Right::kUse, nullptr, Method::Kind::kCameraWatch},
           {"ListCameras", Right::kUse, quick_reader<v1::ListCamerasRequest>([&](auto&) {
              return list_cameras(services.cameras);
            })},
           {"ListModels", Right::kUse, quick_reader<v1::ListModelsRequest>([&](auto&) {
              return describe_models(pipeline);
            })}}};
}

}  // namespace boxcar
