// /v1: an image in, and JSON out.

#include <utility>

#include "server/http/query.h"
#include "server/http/route.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

/// The line that `boxcar detect` prints, with the model and the timings added.
HttpResponse to_response(const Reply& reply) {
  if (reply.error) return error_response(*reply.error);
  std::string object = reply_json(reply.id, reply);
  object.pop_back();  // The closing brace.
  const Timings& timings = reply.timings;
  return {.body = cat(object, R"(,"model":)", json_string(reply.model),                 //
                      R"(,"timings":{"queue_ms":)", json_milliseconds(timings.queue),   //
                      R"(,"decode_ms":)", json_milliseconds(timings.decode),            //
                      R"(,"preprocess_ms":)", json_milliseconds(timings.preprocess),    //
                      R"(,"inference_ms":)", json_milliseconds(timings.inference),      //
                      R"(,"postprocess_ms":)", json_milliseconds(timings.postprocess),  //
                      R"(,"total_ms":)", json_milliseconds(timings.total),              //
                      R"(},"model_version":)", reply.version,                           //
                      R"(,"request_id":)", json_string(reply.call->request_id), "}\n")};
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

std::string describe(const Model& model) {
  const DetectorInfo& info = model.info();
  std::vector<std::string> labels;
  labels.reserve(info.labels.size());
  for (const std::string& label : info.labels) labels.push_back(json_string(label));
  return cat(R"({"name":)", json_string(model.name), R"(,"version":)", model.version,  //
             R"(,"architecture":)", json_string(info.architecture),                    //
             R"(,"labels":[)", join(labels, ","),                                      //
             R"(],"threshold":)", json_number(info.score_threshold),                   //
             R"(,"least_threshold":)", json_number(info.score_floor),                  //
             R"(,"max_detections":)", info.max_detections,                             //
             R"(,"device":)", json_string(model.device_names()),                       //
             R"(,"precision":)", json_string(to_string(model.device->precision)), '}');
}

HttpResponse list_models(const Pipeline& pipeline) {
  if (!pipeline.ready()) fail(Code::kUnavailable, "the server is loading its models, or stopping");
  std::vector<std::string> models;
  for (const ModelHandle& model : pipeline.models()) models.push_back(describe(*model));
  return {.body = cat(R"({"models":[)", join(models, ","), "]}\n")};
}

HttpResponse status(const Services& services) {
  const SchedulerGauges now = services.pipeline.gauges();
  const auto tls = services.certificates.current();
  return {.body =
              cat(R"({"version":)", json_string(services.inference.server_metadata().version()),  //
                  R"(,"ready":)", services.ready() ? "true" : "false",                            //
                  R"(,"queued":)", now.queued,                                                    //
                  R"(,"max_queue":)", services.pipeline.options().batching.max_queue,             //
                  R"(,"running":)", now.running,                                                  //
                  R"(,"cores":)", now.cores, R"(,"busy_cores":)", now.busy_cores,                 //
                  R"(,"grpc_port":)", services.grpc_port,                                         //
                  R"(,"tls":")",
                  !tls                     ? "off"
                  : tls->client_ca.empty() ? "on"
                                           : "mutual",
                  "\"}\n")};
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
