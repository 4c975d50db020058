// /v1: an image in, and JSON out.

#include <nlohmann/json.hpp>
#include <utility>

#include "server/http/query.h"
#include "server/http/route.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

HttpResponse json_response(const Json& body) { return {.body = json_text(body) + '\n'}; }

/// The line that `boxcar detect` prints, with the model and the timings added.
HttpResponse to_response(const Reply& reply) {
  if (reply.error) return error_response(*reply.error);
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
  return json_response(object);
}

Routed detect(Pipeline& pipeline, const Match& match) {
  std::string model;
  Request request;
  const auto error = error_of([&] {
    model = pipeline.find_model(match.part("model"))->name;
    check_body_is_bare(match.head);
    request = parse_detect_query(match.query);
    request.model = model;
  });
  const auto refuse = [&pipeline, model, call = match.call](const Error& reason) {
    Request refused{.call = call};
    if (!model.empty()) error_of([&] { refused.pinned = pipeline.find_model(model); });
    return to_response(pipeline.refuse(refused, reason));
  };
  if (error) return refuse(*error);

  const auto run = [&pipeline, request](Body body, const Caller& caller,
                                        const Pending::Done& done) mutable {
    request.image = std::move(body.bytes);
    request.belongs_to(caller);
    pipeline.submit(std::move(request), [done](const Reply& reply) { done(to_response(reply)); });
  };
  return Pending{run, pipeline.options().max_image_bytes,
                 "Send a smaller image, or raise --max-image-bytes", true, refuse};
}

Json describe(const Model& model) {
  const DetectorInfo& info = model.info();
  return {{"name", model.name},
          {"version", model.version},
          {"architecture", info.architecture},
          {"labels", info.labels},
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

std::vector<Route> detector_routes(const Services& services) {
  return {{"POST", "/v1/models/{model}/detect", Right::kUse,
           [&](const Match& match) { return detect(services.pipeline, match); }},
          {"GET", "/v1/models", Right::kUse,
           [&](const Match&) { return list_models(services.pipeline); }},
          {"GET", "/v1/status", Right::kUse, [&](const Match&) { return status(services); }}};
}

}  // namespace boxcar
