// boxcar.v1.Detector.

#include <utility>

#include "server/base/json.h"
#include "server/grpc/detector_messages.h"
#include "server/grpc/method.h"

namespace boxcar {
namespace {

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
}

void write_result(const Reply& reply, v1::DetectResponse& response) {
  response.set_model(reply.model);
  response.set_model_version(reply.version);
  response.set_width(reply.size.width);
  response.set_height(reply.size.height);
  write_detections(reply, response);
  v1::Timings& timings = *response.mutable_timings();
  timings.set_queue_ms(in_milliseconds(reply.timings.queue));
  timings.set_decode_ms(in_milliseconds(reply.timings.decode));
  timings.set_preprocess_ms(in_milliseconds(reply.timings.preprocess));
  timings.set_inference_ms(in_milliseconds(reply.timings.inference));
  timings.set_postprocess_ms(in_milliseconds(reply.timings.postprocess));
  timings.set_total_ms(in_milliseconds(reply.timings.total));
}

Answer to_answer(const Reply& reply) {
  v1::DetectResponse response;
  response.set_id(reply.id);
  response.set_request_id(reply.call->request_id);
  if (reply.error) {
    response.set_error(reply.error->what());
    response.set_error_code(to_status(*reply.error).error_code());
    response.set_dropped(reply.error->code() == Code::kDropped);
  } else {
    write_result(reply, response);
  }
  return {response.SerializeAsString(), reply.error};
}

void detect(Pipeline& pipeline, v1::DetectRequest& message, const Caller& caller,
            const std::optional<Error>& refusal, const Respond& respond) {
  Request request;
  request.belongs_to(caller);
  const auto unread = error_of([&] { read_request(message, request); });
  if (!refusal && !unread) {
    return pipeline.submit(std::move(request),
                           [respond](const Reply& reply) { respond(to_answer(reply)); });
  }
  if (refusal && refusal->code() == Code::kDropped) {
    error_of([&] { request.pinned = pipeline.find_model(request.model); });
  }
  respond(to_answer(pipeline.refuse(request, refusal ? *refusal : *unread)));
}

v1::ListModelsResponse list_models(const Pipeline& pipeline) {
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
    entry.set_max_detections(info.max_detections);
    entry.set_device(model->device_names());
    entry.set_precision(to_string(model->device().precision));
    if (info.details.any()) write_details(info.details, *entry.mutable_details());
  }
  return response;
}

}  // namespace

ServiceMethods detector_methods(const Services& services) {
  Pipeline& pipeline = services.pipeline;
  const Reader frames = reader_of<v1::DetectRequest>(
      std::bind_front(detect, std::ref(pipeline)),
      [](const v1::DetectRequest& message) { return message.latest_only(); });
  return {"boxcar.v1.Detector",
          {{"Detect", Right::kUse, frames},
           {"DetectStream", Right::kUse, frames, Method::Kind::kStream},
           {"ListModels", Right::kUse,
            quick_reader<v1::ListModelsRequest>([&](auto&) { return list_models(pipeline); })}}};
}

}  // namespace boxcar
