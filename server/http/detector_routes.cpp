// /v1: an image in, and JSON out.

#include <nlohmann/json.hpp>
#include <utility>

#include "server/http/image_upload.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

void read_field(std::string_view name, std::string_view value, DetectParameters& parameters) {
  parameters.add(name, value);
}

/// The line that `boxcar detect` prints, with the model and the timings added.
Json write_reply(const Reply& reply) {
  const Timings& timings = reply.timings;
  Json object = reply_object(reply.id, reply);
  object["model"] = reply.model;
  object["timings"] = {{"queue_ms", in_milliseconds(timings.queue)},
                       {"decode_ms", in_milliseconds(timings.decode)},
                       {"preprocess_ms", in_milliseconds(timings.preprocess)},
                       {"inference_ms", in_milliseconds(timings.inference)},
                       {"postprocess_ms", in_milliseconds(timings.postprocess)},
                       {"total_ms", in_milliseconds(timings.total)}};
  object["model_version"] = reply.version;
  object["request_id"] = reply.call->request_id;
  return object;
}

Json describe(const Model& model) {
  const DetectorInfo& info = model.info();
  return {{"name", model.name},
          {"version", model.version},
          {"architecture", info.architecture},
          {"labels", info.labels},
          {"first_label_is_class", info.first_label_is_class},
          {"threshold", info.score_threshold},
          {"least_threshold", info.score_floor},
          {"max_detections", info.max_detections},
          {"device", model.device_names()},
          {"precision", to_string(model.device().precision)},
          {"details", details_object(info.details)}};
}

HttpResponse list_models(const Pipeline& pipeline) {
  if (!pipeline.ready()) fail(Code::kUnavailable, "the server is loading its models, or stopping");
  Json models = Json::array();
  for (const ModelHandle& model : pipeline.models()) models.push_back(describe(*model));
  return json_response({{"models", std::move(models)}});
}

HttpResponse status(const Services& services) {
  const SchedulerGauges now = services.pipeline.gauges();
  const auto tls = services.certificates.current();
  return json_response({{"version", services.inference.server_metadata().version()},
                        {"ready", services.ready()},
                        {"queued", now.queued},
                        {"max_queue", services.pipeline.options().batching.max_queue},
                        {"running", now.running},
                        {"cores", now.cores},
                        {"busy_cores", now.busy_cores},
                        {"grpc_port", services.grpc_port},
                        {"tls", !tls                     ? "off"
                                : tls->client_ca.empty() ? "on"
                                                         : "mutual"}});
}

}  // namespace

std::vector<Route> detector_routes(const Services& services, SideThread& side_thread) {
  const auto detect = [&pipeline = services.pipeline, &side_thread](const Match& match) {
    return upload_image(
        pipeline, side_thread, match, {.read_field = read_field, .write = write_reply},
        [&pipeline, name = match.part("model")] { return pipeline.find_model(name); });
  };
  return {{"POST", "/v1/models/{model}/detect", Right::kUse, detect},
          {"GET", "/v1/models", Right::kUse,
           [&](const Match&) { return list_models(services.pipeline); }},
          {"GET", "/v1/status", Right::kUse, [&](const Match&) { return status(services); }}};
}

}  // namespace boxcar
